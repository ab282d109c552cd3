"""The nodes that a cluster has or can start, and whether torch can use their GPUs."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import yaml

from compalign_ray.progress import Reporter
from compalign_ray.training.cards import Card, inspect_card

JOIN_SECONDS = 300
ASKING_SECONDS = 120
MAX_WAITING = 256
"""Stands for the number of nodes or workers, where a cluster sets no limit."""
NODE_ID = "ray.io/node-id"
"""The label that Ray gives every node."""


@dataclass(frozen=True)
class NodeKind:
    cpus: float
    gpus: float
    count: int = 1
    id: str = ""
    """Of a node that is up."""
    host: str = ""


def live_nodes() -> list[NodeKind]:
    return [
        NodeKind(
            node["Resources"].get("CPU", 0),
            node["Resources"].get("GPU", 0),
            id=node["NodeID"],
            host=node["NodeManagerHostname"],
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def autoscaler_config() -> dict[str, Any]:
    """Return the YAML that `ray up` leaves on the head, or in the same form what KubeRay's autoscaler told Ray."""
    path = Path("~/ray_bootstrap_config.yaml").expanduser()
    if path.exists() and (config := yaml.safe_load(path.read_bytes())):
        return config
    reported = ray._private.state.state.get_cluster_config()
    return {
        "available_node_types": {
            group.name: {
                "resources": dict(group.resources),
                "max_workers": group.max_count if group.max_count >= 0 else MAX_WAITING,
            }
            for group in (reported.node_group_configs if reported else ())
        }
    }


def startable_nodes(config: dict[str, Any]) -> list[NodeKind] | None:
    """Return the workers that the autoscaler can add, or None if some are of unknown size."""
    kinds = []
    for name, kind in config.get("available_node_types", {}).items():
        count = min(kind.get("max_workers", MAX_WAITING), config.get("max_workers", MAX_WAITING))
        if count and (name != config.get("head_node_type") or "max_workers" in kind):
            if "CPU" not in kind.get("resources", {}):
                return None
            kinds.append(NodeKind(kind["resources"]["CPU"], kind["resources"].get("GPU", 0), count))
    return kinds


def may_have_cards(live: list[NodeKind], cards: dict[str, Card], config: dict[str, Any]) -> bool:
    """Say without waiting whether trials may get a GPU. A worker of which nothing is known yet may have one."""
    if any(node.gpus and not cards.get(node.id, Card()).problem for node in live):
        return True
    listed = config.get("provider", {}).get("worker_ips")
    if listed is not None:
        return len(live) <= len(listed)
    startable = startable_nodes(config)
    if startable is None or not any(node.cpus for node in live + startable):
        return True
    return any(node.gpus for node in startable)


def wait_for_nodes(config: dict[str, Any], reporter: Reporter) -> tuple[list[NodeKind], list[NodeKind] | None]:
    """Return the nodes that are up and those that can be started, once enough is known of them."""
    listed = config.get("provider", {}).get("worker_ips")
    if listed is None:
        startable = startable_nodes(config)
        if startable == []:  # beside a head without CPUs, workers may still be on their way
            return _wait(lambda live: any(node.cpus for node in live), reporter), startable
        return live_nodes(), startable
    # A lab's machines are listed by address alone, so what they have is known only once they have joined.
    expected = 1 + min(len(listed), config.get("max_workers", len(listed)))
    live = _wait(lambda live: len(live) >= expected, reporter)
    if len(live) < expected:
        reporter.note(f"Starting on {len(live)} of {expected} machines. `ray status` shows which are missing.")
    return live, None if len(live) < expected else []


def _wait(enough: Callable[[list[NodeKind]], bool], reporter: Reporter) -> list[NodeKind]:
    deadline = time.monotonic() + JOIN_SECONDS
    if not enough(live := live_nodes()):
        with reporter.stage("Waiting for the workers to join"):
            while not enough(live := live_nodes()) and time.monotonic() < deadline:
                time.sleep(1)
    return live


def ask_for_cards(live: list[NodeKind], reporter: Reporter, *, local: bool) -> dict[str, Card]:
    """Return what torch says on each node where Ray counts a GPU. A node that does not answer is left out."""
    nodes = [node for node in live if node.gpus]
    if local or not nodes:
        return {node.id: inspect_card() for node in nodes}
    # The task takes no GPU, since a busy cluster may have none free. Its process ends, since it has seen them all.
    seeing_all = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
    ask = ray.remote(num_cpus=0, max_calls=1, max_retries=0, runtime_env=seeing_all)(inspect_card)
    calls = {ask.options(label_selector={NODE_ID: node.id}).remote(): node.id for node in nodes}
    with reporter.stage("Asking torch about the GPUs"):
        answered, silent = ray.wait(list(calls), num_returns=len(calls), timeout=ASKING_SECONDS)
    for call in silent:
        ray.cancel(call)
    cards = {}
    for call in answered:
        try:
            cards[calls[call]] = ray.get(call)
        except ray.exceptions.RayError:  # the node is gone, or its first trial will say what is wrong with it
            continue
    return cards


def card_problems(live: list[NodeKind], cards: dict[str, Card]) -> list[str]:
    """Return a sentence for each reason why some nodes' GPUs cannot be used."""
    hosts: dict[str, set[str]] = defaultdict(set)
    for node in live:
        if node.id in cards and cards[node.id].problem:
            hosts[cards[node.id].problem].add(node.host)
    sentences = []
    for problem, names in hosts.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        sentences.append(f"Ray counts a GPU on {min(names)}{others}, but {problem}.")
    return sentences
