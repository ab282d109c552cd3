"""What each trial asks Ray for, checked against what the cluster has or can start."""

from dataclasses import dataclass
from pathlib import Path

import ray
import yaml

from compalign_ray.errors import InputError
from compalign_ray.space.schema import Resources

MAX_WAITING = 256
"""Trials that wait for a place at one time. The autoscaler sees only these."""


@dataclass(frozen=True)
class NodeKind:
    cpus: float
    gpus: float
    count: int


@dataclass(frozen=True)
class Request:
    cpu: float
    gpu: float
    places: int
    """How many such trials the cluster can run at its largest."""


def live_nodes() -> list[NodeKind]:
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [NodeKind(node.get("CPU", 0), node.get("GPU", 0), 1) for node in nodes]


def startable_nodes(bootstrap: Path) -> list[NodeKind] | None:
    """The workers in the file that `ray up` leaves on the head. None if some are of unknown size."""
    config = (yaml.safe_load(bootstrap.read_bytes()) if bootstrap.exists() else None) or {}
    kinds = []
    for name, kind in config.get("available_node_types", {}).items():
        count = min(kind.get("max_workers", MAX_WAITING), config.get("max_workers", MAX_WAITING))
        if count and (name != config.get("head_node_type") or "max_workers" in kind):
            if "CPU" not in kind.get("resources", {}):
                return None
            kinds.append(NodeKind(kind["resources"]["CPU"], kind["resources"].get("GPU", 0), count))
    return kinds


def resolve(wanted: Resources, live: list[NodeKind], startable: list[NodeKind] | None) -> Request:
    kinds = live + (startable or [])
    gpu = float(any(kind.gpus for kind in kinds)) if wanted.gpu == "auto" else wanted.gpu
    places = sum(
        kind.count * int(min(kind.cpus / wanted.cpu, kind.gpus / gpu if gpu else MAX_WAITING) + 1e-9) for kind in kinds
    )
    if startable is None:
        return Request(wanted.cpu, gpu, max(places, MAX_WAITING // 8))
    if not places:
        sizes = sorted({f"{kind.cpus:g} CPUs with {kind.gpus:g} GPUs" for kind in kinds})
        raise InputError(
            f"resources: no node can give a trial {wanted.cpu:g} CPUs and {gpu:g} GPUs. The nodes have "
            f"{', or '.join(sizes)}. Ask for less, or add a larger node type."
        )
    return Request(wanted.cpu, gpu, places)
