"""Decide which workers Tune starts and stops, so that cards and cores are both kept busy."""

import itertools
import math
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.messages import Orders
from compalign_ray.search.on_ray.nodes import MAX_WAITING, NodeKind
from compalign_ray.search.on_ray.resources import Placement
from compalign_ray.search.on_ray.worker import WorkerSpec, WorkerStatus
from compalign_ray.store.records import Trial

IDLE_SECONDS = 60.0
"""A worker without trials stays this long for more, since a new one takes seconds to start."""
YIELDING_SECONDS = 5.0
"""It stays only this long where the other kind of worker may be waiting for its core."""
COUNTING_SECONDS = 0.2
"""The outstanding trials are counted at most this often."""
USUAL_PACK = 8
"""The autoscaler is asked for a card for every so many trials."""


@dataclass
class _Worker:
    spec: WorkerSpec
    actor: Any = None
    """None until it has started."""
    capacity: int = 1
    busy_at: float = 0.0


class Fleet:
    """There are at most two kinds of worker: with a card for the networks, and without for the other models."""

    def __init__(self, dispatch: Dispatch, placement: Placement) -> None:
        self.dispatch = dispatch
        self.placement = placement
        self.numbers = itertools.count()
        self.workers: dict[int, _Worker] = {}
        self.outstanding: Counter[bool] = Counter()
        """The trials of each kind that are running or queued."""
        self.wanted: dict[bool, int] = {}
        """How many workers of each kind those trials call for."""
        self.sharing: dict[bool, int] = {}
        """How many workers of each kind share those trials now, or soon will."""
        self.cells: dict[str, bool] = {}
        """The kind of each cell that has been seen."""
        self.next_count = 0.0

    @property
    def starting(self) -> list[WorkerSpec]:
        return [worker.spec for worker in self.workers.values() if worker.actor is None]

    def next_worker(self) -> WorkerSpec | None:
        """Return a worker to start, if the trials call for one more. Those with cards come first."""
        if time.monotonic() >= self.next_count or not self.workers:
            self._count()
        if len(self.starting) >= MAX_WAITING:
            return None
        present = Counter(worker.spec.for_cards for worker in self.workers.values())
        for for_cards in (True, False):
            if present[for_cards] < self.wanted[for_cards]:
                spec = WorkerSpec(next(self.numbers), for_cards, self.placement.request(for_cards))
                self.workers[spec.number] = _Worker(spec)
                return spec
        return None

    def answer(self, number: int, status: WorkerStatus) -> Orders:
        """Decide on a worker's reports, and fill its pack up to its fair share of the trials."""
        worker = self.workers[number]
        kind = worker.spec.for_cards
        if status.actor:
            worker.actor, worker.busy_at = status.actor, time.monotonic()
        if status.note:
            self.dispatch.note(status.note)
        worker.capacity = status.capacity
        fair_share = max(math.ceil(self.outstanding[kind] / max(self.sharing[kind], 1)), 1)
        room = min(status.capacity, fair_share)
        orders = self.dispatch.answer(number, status.reports, room, lambda trial: self._kind(trial) == kind)
        if status.reports or self.dispatch.held[number]:
            worker.busy_at = time.monotonic()
        return orders

    def is_spare(self, number: int) -> bool:
        """Say whether a worker should end, or should not start after all."""
        worker = self.workers[number]
        kind = worker.spec.for_cards
        if self.dispatch.held[number]:
            return False
        if self.dispatch.done:
            return True
        if worker.actor is None:
            return self._is_stranded(worker.spec) or not self.wanted[kind]
        others = [other for other in self.workers.values() if other.spec.for_cards != kind]
        holds_up_others = bool(others) and all(
            other.actor is None and self.placement.live_places(other.spec.request) for other in others
        )
        return time.monotonic() - worker.busy_at > (YIELDING_SECONDS if holds_up_others else IDLE_SECONDS)

    def remove(self, number: int) -> None:
        del self.workers[number]
        self.dispatch.held.pop(number, None)

    def lose(self, number: int, explanation: str) -> None:
        self.dispatch.lose(number, explanation)
        self.remove(number)

    def see(self, live: list[NodeKind]) -> None:
        """Take note of the nodes that are up, and tell each plan how much they can run."""
        self.placement.live = live
        places = {kind: self.placement.live_places(self.placement.request(kind)) for kind in set(self.cells.values())}
        slots = max([1, *places.values()])
        widths = {cell: round(slots / (places[kind] or slots)) for cell, kind in self.cells.items()}
        seats = slots + sum(worker.capacity - 1 for worker in self.workers.values())
        for ledger in self.dispatch.ledgers:
            ledger.resize(slots, seats, widths)

    def _kind(self, trial: Trial) -> bool:
        return self.placement.mixed and self.dispatch.uses_card(trial)

    def _count(self) -> None:
        self.next_count = time.monotonic() + COUNTING_SECONDS
        self.outstanding.clear()
        for trial in self.dispatch.outstanding():
            self.cells[trial.cell] = self._kind(trial)
            self.outstanding[self.cells[trial.cell]] += 1
        for kind in (True, False):
            trials = self.outstanding[kind]
            request = self.placement.request(kind)
            live, most = self.placement.live_places(request), self.placement.places(request)
            if not kind and not request.only:  # on the cards' own nodes, it leaves a core for each of those
                most = max(most - self.wanted[True], 1)
            pack = self.placement.wanted.pack or (USUAL_PACK if request.gpu else 1)
            # Every node that is up gets a part of the trials, but a new one is started only for a full pack.
            self.wanted[kind] = min(most, max(min(trials, live), math.ceil(trials / pack)))
            self.sharing[kind] = min(self.wanted[kind], live)

    def _is_stranded(self, spec: WorkerSpec) -> bool:
        """Say whether a worker waits for nodes that are gone, and could run on others."""
        now = self.placement.request(spec.for_cards)
        return not self.placement.live_places(spec.request) and bool(self.placement.live_places(now))
