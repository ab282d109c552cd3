"""What each worker asks Ray for, checked against what the cluster has or can start."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from compalign_ray.errors import InputError
from compalign_ray.search.on_ray.nodes import MAX_WAITING, NODE_ID, NodeKind
from compalign_ray.space.schema import Resources
from compalign_ray.training.cards import Card


@dataclass(frozen=True)
class ResourceRequest:
    cpu: float
    gpu: float
    avoid: frozenset[str] = frozenset()
    """The ids of the nodes that it keeps off."""
    only: frozenset[str] = frozenset()
    """The ids of the nodes that it keeps to, if there are any."""

    @property
    def threads(self) -> int:
        return max(1, int(self.cpu))

    @property
    def selector(self) -> dict[str, str]:
        """The nodes that it may run on, as Ray spells that."""
        if self.only:
            return {NODE_ID: f"in({','.join(sorted(self.only))})"}
        return {NODE_ID: f"!in({','.join(sorted(self.avoid))})"} if self.avoid else {}

    def places_on(self, nodes: Iterable[NodeKind]) -> int:
        """Return how many such workers the nodes can run at once."""
        return sum(
            node.count * int(min(node.cpus / self.cpu, node.gpus / self.gpu if self.gpu else MAX_WAITING) + 1e-9)
            for node in nodes
            if node.id not in self.avoid and (node.id in self.only or not self.only)
        )


class Placement:
    """Gives each worker its request. With a number for `resources.gpu`, all workers get the same."""

    def __init__(
        self,
        wanted: Resources,
        live: list[NodeKind],
        startable: list[NodeKind] | None,
        cards: dict[str, Card],
        *,
        any_network: bool,
    ) -> None:
        """`cards` has torch's answer on some of the nodes. `any_network` says whether any model can use a GPU."""
        self.wanted = wanted
        self.live = live
        """The nodes that are up. Whoever watches the cluster keeps this current."""
        self.startable = startable
        self.unusable = frozenset(node for node, card in cards.items() if card.problem)
        self.has_gpus = any(node.gpus and node.id not in self.unusable for node in live + (startable or []))
        self.any_network = any_network
        self._check(self.encoding())

    @property
    def mixed(self) -> bool:
        """Whether some workers get a card and others do not."""
        return self.wanted.gpu == "auto" and self.has_gpus

    def encoding(self) -> ResourceRequest:
        """Return the request of a worker that encodes texts."""
        return self.request(for_cards=True)

    def request(self, for_cards: bool) -> ResourceRequest:
        if not self.mixed:
            return ResourceRequest(self.wanted.cpu, 0 if self.wanted.gpu == "auto" else self.wanted.gpu)
        return ResourceRequest(self.wanted.cpu, 1, self.unusable) if for_cards else self._beside_the_cards()

    def places(self, request: ResourceRequest) -> int:
        """Return how many such workers the cluster can run at its largest."""
        live = request.places_on(self.live)
        if self.startable is None:
            return max(live, MAX_WAITING // 8)
        return live + request.places_on(self.startable)

    def live_places(self, request: ResourceRequest) -> int:
        return request.places_on(self.live)

    def _beside_the_cards(self) -> ResourceRequest:
        """Keep off the nodes with cards, whose cores the networks need, while any other node is up."""
        anywhere = ResourceRequest(self.wanted.cpu, 0)
        others = [node for node in self.live if not node.gpus or node.id in self.unusable]
        roomy = frozenset(node.id for node in others if anywhere.places_on([node]))
        return replace(anywhere, only=roomy) if self.any_network else anywhere

    def _check(self, request: ResourceRequest) -> None:
        if self.places(request):
            return
        nodes = self.live + (self.startable or [])
        sizes = sorted({f"{node.cpus:g} CPUs with {node.gpus:g} GPUs" for node in nodes})
        raise InputError(
            f"resources: no node can give a trial {request.cpu:g} CPUs and {request.gpu:g} GPUs. The nodes have "
            f"{', or '.join(sizes)}. Ask for less, or add a larger node type."
        )
