"""Hundreds of workers in simulated time. The ledger, the fleet, the packs and their writes are the product's own.

Three things are not: the clock, the store, where each request takes a fixed time, and Ray, where one driver takes
the workers' messages in turn at a fixed cost each.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.sleeping import Epochs, MemoryFiles, SleepingStudy, sleeping_context, slept
from compalign_ray.preparation.variant import CPU
from compalign_ray.progress import SILENT
from compalign_ray.search import attempt, pack, trial_writer
from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.messages import Orders, Report
from compalign_ray.search.on_ray import fleet
from compalign_ray.search.on_ray.nodes import NodeKind
from compalign_ray.search.on_ray.resources import Placement
from compalign_ray.search.on_ray.worker import WorkerStatus
from compalign_ray.search.pack_size import FixedSize
from compalign_ray.store import events
from compalign_ray.store.study import Study


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    request: float
    message: float
    """The driver's time for a worker's message."""
    launch: float
    """The driver's time to start a worker, and again to end it."""
    start: float
    """From a worker's launch to its first message."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    epochs: int
    busy: float
    """The workers' seconds in epochs that were committed."""
    held: float
    """The workers' seconds from their launch to their end."""
    starting: float
    """The part of those before their first message."""


class Timeline(Executor):
    """Stands in for the module `time`, and for a pack's background threads."""

    def __init__(self) -> None:
        self.now = 0.0
        self.events: list[tuple[float, int, Callable[[], object]]] = []
        self.order = itertools.count()

    def monotonic(self) -> float:
        return self.now

    time = perf_counter = thread_time = monotonic

    def sleep(self, seconds: float) -> None:
        """Let time pass for the event under way. The next event sets the clock back to its own time."""
        self.now += seconds

    def at(self, moment: float, event: Callable[[], object]) -> None:
        heapq.heappush(self.events, (moment, next(self.order), event))

    def submit(self, call, /, *arguments) -> Future:
        start, future = self.now, Future()
        result = call(*arguments)
        self.at(self.now, lambda: future.set_result(result))
        self.now = start
        return future

    def advance(self) -> None:
        self.now, _, event = heapq.heappop(self.events)
        event()


class _Worker:
    """Does what `on_ray.worker.Worker` does with its two threads."""

    def __init__(self, number: int, simulation: "Simulation") -> None:
        self.number = number
        self.simulation = simulation
        self.timeline = timeline = simulation.timeline
        self.pack = pack.Pack(lambda _: simulation.context, CPU, FixedSize(1), timeline, self._send)
        self.pack.wake = self
        self.inbox: deque[Orders] = deque()
        self.outbox: list[Report] = []
        self.is_awake = False
        self.step: object | None = None
        """Names the step that waits for news, if one does."""

    def receive(self, orders: Orders, poll_seconds: float) -> None:
        self.inbox.append(orders)
        self.set()
        self.step = step = object()
        self.timeline.at(self.timeline.now + poll_seconds * (not self.outbox), lambda: self._end_step(step))

    def set(self) -> None:
        if not self.is_awake:
            self.is_awake = True
            self.timeline.at(self.timeline.now, self._take_turns)

    def _take_turns(self) -> None:
        while self.inbox:
            self.pack.obey(self.inbox.popleft())
        self.is_awake = any(member.ready for member in self.pack.running)
        if self.is_awake:
            self.pack.take_turns(0)
            self.timeline.at(self.timeline.now, self._take_turns)

    def _send(self, report: Report) -> None:
        def arrive() -> None:
            self.outbox.append(report)
            self._end_step(self.step)

        self.timeline.at(self.timeline.now, arrive)

    def _end_step(self, step: object | None) -> None:
        if step and step is self.step:
            status = WorkerStatus(self.outbox, self.pack.capacity)
            self.step, self.outbox = None, []
            self.simulation.post(self, status)


class Simulation:
    def __init__(self, study: SleepingStudy, workers: int, epochs: Epochs, costs: Costs) -> None:
        self.costs = costs
        self.epochs = epochs
        self.timeline = Timeline()
        store = MemoryFiles()
        self.ledger = study.ledger(store, lambda: None)
        self.ledger.study.write_index = lambda _: None  # its cost is in that of a message
        self.ledger.start(workers, {})
        remote = Study(MemoryFiles(lambda: self.timeline.sleep(costs.request)))
        remote.files.folders = store.folders
        remote.join(self.ledger.study.token)
        self.context = sleeping_context(lambda: remote, epochs, self.timeline.sleep)
        resources = study.expansion.space.resources
        placement = Placement(resources, [NodeKind(resources.cpu, 0, count=workers)], [], {}, any_network=False)
        self.fleet = fleet.Fleet(Dispatch([self.ledger], resources, SILENT), placement)
        self.driver_free_at = 0.0
        self.launched: dict[int, float] = {}
        self.held = self.starting = 0.0

    def run(self) -> Usage:
        with ExitStack() as patches:
            for module in (attempt, fleet, pack, trial_writer):
                patches.enter_context(patch.object(module, "time", self.timeline))
            # These two only save the simulation's own time.
            patches.enter_context(patch.object(fleet, "COUNTING_SECONDS", self.epochs.seconds / 10))
            patches.enter_context(patch.object(events, "RecordWriter", lambda _: SimpleNamespace(write=len)))
            self._launch_workers()
            while not self.fleet.dispatch.done:
                self.timeline.advance()
        end = self.timeline.now
        held = self.held + sum(end - launch for launch in self.launched.values())
        epochs = slept(self.ledger)
        return Usage(end, len(epochs), sum(epochs), held, self.starting)

    def post(self, worker: _Worker, status: WorkerStatus) -> None:
        self.timeline.at(self._occupy_driver(self.costs.message), lambda: self._answer(worker, status))

    def _occupy_driver(self, seconds: float) -> float:
        """Return when the driver will have done some more work."""
        self.driver_free_at = max(self.driver_free_at, self.timeline.now) + seconds
        return self.driver_free_at

    def _launch_workers(self) -> None:
        for spec in iter(self.fleet.next_worker, None):
            self.launched[spec.number] = self._occupy_driver(self.costs.launch)
            worker, first = _Worker(spec.number, self), WorkerStatus([], 1, actor="handle")
            self.timeline.at(self.driver_free_at + self.costs.start, lambda w=worker, s=first: self.post(w, s))
            self.starting += self.costs.start

    def _answer(self, worker: _Worker, status: WorkerStatus) -> None:
        orders = self.fleet.answer(worker.number, status)
        if self.fleet.is_spare(worker.number):
            self.fleet.remove(worker.number)
            self.held += self._occupy_driver(self.costs.launch) - self.launched.pop(worker.number)
        else:
            worker.receive(orders, self.fleet.poll_seconds(worker.number))
        self._launch_workers()
