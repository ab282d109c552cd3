"""Decide which workers Tune starts and stops, so that cards and cores are both kept busy."""

import itertools
import math
import sys
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.messages import Orders
from compalign_ray.search.on_ray.nodes import NodeKind
from compalign_ray.search.on_ray.resources import Placement
from compalign_ray.search.on_ray.worker import WorkerSpec, WorkerStatus
from compalign_ray.store.records import Trial

IDLE_SECONDS = 60.0
"""A worker without trials stays this long if the plan may yet need it, since a new one takes seconds to start."""
YIELDING_SECONDS = 5.0
"""It stays only this long where the other kind of worker may be waiting for its core."""
COUNTING_SECONDS = 0.2
COUNTING_RATIO = 50
"""The outstanding trials are counted at most that often, and at most once in this many times the time of a count."""
POLL_SECONDS = 0.2
POLLS_A_SECOND = 100
"""A worker without news asks for orders after POLL_SECONDS, or later where all would ask more often than this."""
MOST_STARTING = 1024
"""Workers that wait for a place at one time. The autoscaler sees only these."""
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
        self.present: Counter[bool] = Counter()
        """How many workers there are of each kind."""
        self.starting: dict[int, WorkerSpec] = {}
        self.hungry: set[int] = set()
        """The workers that have room for a trial."""
        self.outstanding: Counter[bool] = Counter()
        """The trials of each kind that are running or queued."""
        self.peak: dict[bool, int] = {}
        """The most trials of each kind that the plans can still have at once."""
        self.worth_starting: dict[bool, int] = {}
        """How many workers of each kind that peak calls for."""
        self.wanted: dict[bool, int] = {}
        """How many workers of each kind the outstanding trials call for."""
        self.sharing: dict[bool, int] = {}
        """How many workers of each kind share those trials now, or soon will."""
        self.cells: dict[str, bool] = {}
        """The kind of each cell that has been seen."""
        self.next_count = 0.0
        self.failed_starts = 0
        """How many workers in a row have failed to start, with no message from any other in between."""

    def next_worker(self) -> WorkerSpec | None:
        """Return a worker to start, if the trials call for one more. Those with cards come first."""
        if time.monotonic() >= self.next_count or not self.workers:
            self._count()
        if len(self.starting) >= MOST_STARTING:
            return None
        for for_cards in (True, False):
            if self.present[for_cards] < self.wanted[for_cards]:
                spec = WorkerSpec(next(self.numbers), for_cards, self.placement.request(for_cards))
                self.workers[spec.number] = _Worker(spec)
                self.starting[spec.number] = spec
                self.present[for_cards] += 1
                return spec
        return None

    def answer(self, number: int, status: WorkerStatus) -> Orders:
        """Decide on a worker's reports, and fill its pack up to its fair share of the trials."""
        worker = self.workers[number]
        kind = worker.spec.for_cards
        if status.actor:
            worker.actor, worker.busy_at = status.actor, time.monotonic()
            self.starting.pop(number, None)
        if status.note:
            self.dispatch.note(status.note)
        self.failed_starts = 0
        worker.capacity = status.capacity
        fair_share = max(math.ceil(self.outstanding[kind] / max(self.sharing[kind], 1)), 1)
        room = min(status.capacity, fair_share)
        orders = self.dispatch.answer(number, status.reports, room, lambda trial: self._kind(trial) == kind)
        if status.reports or self.dispatch.held[number]:
            worker.busy_at = time.monotonic()
        if len(self.dispatch.held[number]) < room:
            self.hungry.add(number)
        else:
            self.hungry.discard(number)
        return orders

    def poll_seconds(self, number: int) -> float:
        """Return how long a worker should keep silent if it has no news. One that has room asks sooner."""
        askers = self.hungry if number in self.hungry else self.workers
        return max(POLL_SECONDS, len(askers) / POLLS_A_SECOND)

    def is_spare(self, number: int) -> bool:
        """Say whether a worker should end, or should not start after all."""
        worker = self.workers[number]
        kind = worker.spec.for_cards
        if self.dispatch.held.get(number):
            return False
        if self.dispatch.done:
            return True
        if worker.actor is None:
            is_surplus = self.present[kind] > self.worth_starting[kind]
            return is_surplus or not self.wanted[kind] or self._is_stranded(worker.spec)
        if self.present[kind] > self.peak[kind]:
            return True
        idle_seconds = time.monotonic() - worker.busy_at
        return idle_seconds > IDLE_SECONDS or (idle_seconds > YIELDING_SECONDS and self._holds_up(not kind))

    def remove(self, number: int) -> None:
        self.present[self.workers.pop(number).spec.for_cards] -= 1
        self.starting.pop(number, None)
        self.hungry.discard(number)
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
        start = time.thread_time()
        self.outstanding.clear()
        for trial in self.dispatch.outstanding():
            self.cells[trial.cell] = self._kind(trial)
            self.outstanding[self.cells[trial.cell]] += 1
        for kind in (True, False):
            self.wanted[kind] = self._workers_for(kind, self.outstanding[kind])
            self.sharing[kind] = min(self.wanted[kind], self.placement.live_places(self.placement.request(kind)))
            self.peak[kind] = self.outstanding[kind]
        if all(ledger.plan.is_fixed for ledger in self.dispatch.ledgers):
            for trial, more in self.dispatch.foreseen():
                self.peak[self._kind(trial)] += more
        else:
            self.peak = dict.fromkeys(self.peak, sys.maxsize)
        self.worth_starting = {kind: self._workers_for(kind, trials) for kind, trials in self.peak.items()}
        self.next_count = time.monotonic() + max(COUNTING_SECONDS, COUNTING_RATIO * (time.thread_time() - start))

    def _workers_for(self, kind: bool, trials: int) -> int:
        """Every node that is up gets a part of the trials, but a new one is started only for a full pack."""
        request = self.placement.request(kind)
        live, most = self.placement.live_places(request), self.placement.places(request)
        if not kind and not request.only:  # on the cards' own nodes, it leaves a core for each of those
            most = max(most - self.wanted[True], 1)
        pack = self.placement.wanted.pack or (USUAL_PACK if request.gpu else 1)
        return min(most, max(min(trials, live), math.ceil(trials / pack)))

    def _holds_up(self, kind: bool) -> bool:
        """Say whether all the workers of a kind wait for a place on the nodes that are up."""
        waiting = [spec for spec in self.starting.values() if spec.for_cards == kind]
        return 0 < len(waiting) == self.present[kind] and all(
            self.placement.live_places(spec.request) for spec in waiting
        )

    def _is_stranded(self, spec: WorkerSpec) -> bool:
        """Say whether a worker waits for nodes that are gone, and could run on others."""
        now = self.placement.request(spec.for_cards)
        return not self.placement.live_places(spec.request) and bool(self.placement.live_places(now))
