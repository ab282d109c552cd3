"""What each trial asks Ray for, checked against what the cluster has or can start."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import yaml

from compalign_ray.errors import InputError
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import Resources

JOIN_SECONDS = 300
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

    @property
    def threads(self) -> int:
        return max(1, int(self.cpu))


def live_nodes() -> list[NodeKind]:
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [NodeKind(node.get("CPU", 0), node.get("GPU", 0), 1) for node in nodes]


def launcher_config() -> dict[str, Any]:
    """The cluster's YAML, which `ray up` leaves on the head."""
    path = Path("~/ray_bootstrap_config.yaml").expanduser()
    return (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}


def request_for(wanted: Resources, config: dict[str, Any], reporter: Reporter) -> Request:
    listed = config.get("provider", {}).get("worker_ips")
    if listed is None:
        return resolve(wanted, live_nodes(), startable_nodes(config))
    # A lab's machines are listed by address alone, so what they have is known only once they have joined.
    expected, deadline = 1 + min(len(listed), config.get("max_workers", len(listed))), time.monotonic() + JOIN_SECONDS
    with reporter.stage("Waiting for the workers to join", expected) as done:
        while len(live := live_nodes()) < expected and time.monotonic() < deadline:
            done(len(live))
            time.sleep(1)
    if len(live) < expected:
        reporter.note(f"Starting on {len(live)} of {expected} machines. `ray status` shows which are missing.")
    return resolve(wanted, live, None if len(live) < expected else [])


def startable_nodes(config: dict[str, Any]) -> list[NodeKind] | None:
    """The workers that the autoscaler can add. None if some are of unknown size."""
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
    places = _places(kinds, wanted.cpu, gpu)
    if startable is None:
        return Request(wanted.cpu, gpu, max(places, MAX_WAITING // 8))
    if not places:
        sizes = sorted({f"{kind.cpus:g} CPUs with {kind.gpus:g} GPUs" for kind in kinds})
        raise InputError(
            f"resources: no node can give a trial {wanted.cpu:g} CPUs and {gpu:g} GPUs. The nodes have "
            f"{', or '.join(sizes)}. Ask for less, or add a larger node type."
        )
    return Request(wanted.cpu, gpu, places)


def live_places(request: Request) -> int:
    """Return how many such trials the nodes that are up can run."""
    return _places(live_nodes(), request.cpu, request.gpu)


def _places(kinds: list[NodeKind], cpu: float, gpu: float) -> int:
    return sum(kind.count * int(min(kind.cpus / cpu, kind.gpus / gpu if gpu else MAX_WAITING) + 1e-9) for kind in kinds)
