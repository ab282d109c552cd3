"""The driver's side of the workers: hand them the ledgers' trials, and take their reports to the ledgers."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from compalign_ray.models.finding import find_model
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.messages import Assignment, Decision, Orders, Report
from compalign_ray.space.schema import Resources
from compalign_ray.store.records import Trial

MOST_LEAVING = 4
"""A worker finishes the writes of at most so many trials that have made room for others."""
MOST_LOSSES = 4
"""A trial fails when it has lost so many workers in a row, without finishing an epoch."""
SUSPECT_LOSSES = 2
"""After so many it gets a worker to itself, so that a trial that kills its worker takes no neighbour with it."""


class Dispatch:
    """Workers are known by number."""

    def __init__(self, ledgers: Sequence[Ledger], resources: Resources, reporter: Reporter) -> None:
        self.ledgers = ledgers
        self.reporter = reporter
        self.model_uses_card = cache(lambda model: resources.gpu != "auto" or find_model(model).uses_gpu)
        self.numbers = itertools.count()
        self.held: dict[int, dict[int, Assignment]] = defaultdict(dict)
        """Each worker's assignments, by number."""
        self.leaving: set[int] = set()
        """The assignments that have made room for others, and only write."""
        self.losses: Counter[tuple[int, str]] = Counter()
        """By the search and the trial's id."""
        self.noted: set[str] = set()

    @property
    def done(self) -> bool:
        return all(ledger.exhausted for ledger in self.ledgers) and not any(self.held.values())

    def uses_card(self, trial: Trial) -> bool:
        return self.model_uses_card(trial.params["model"])

    def outstanding(self) -> Iterator[Trial]:
        """Yield the trials that workers hold, and those that are queued."""
        for assignments in self.held.values():
            yield from (assignment.trial for assignment in assignments.values())
        for ledger in self.ledgers:
            yield from ledger.queue

    def foreseen(self) -> Iterator[tuple[Trial, int]]:
        """Yield a trial of each cell that may yet have more trials at once than it has now, and how many more."""
        searching: dict[tuple[int, str], list[Trial]] = defaultdict(list)
        held = ((assignment.search, assignment.trial) for pack in self.held.values() for assignment in pack.values())
        queued = ((search, trial) for search, ledger in enumerate(self.ledgers) for trial in ledger.queue)
        for search, trial in itertools.chain(held, queued):
            if trial.stage == "search":
                searching[search, trial.cell].append(trial)
        for (search, cell), trials in searching.items():
            snapshot = self.ledgers[search].snapshot
            audits = math.ceil(snapshot.plan.audit * len(snapshot.cells[cell].trials))
            if (more := snapshot.plan.seeds_for(trials[0]) + audits - len(trials)) > 0:
                yield trials[0], more

    def note(self, message: str) -> None:
        if message not in self.noted:
            self.noted.add(message)
            self.reporter.note(message)

    def answer(
        self, worker: int, reports: Sequence[Report], capacity: int, suits: Callable[[Trial], bool] = lambda _: True
    ) -> Orders:
        """Decide on a worker's reports, and give it trials that suit it until `capacity` of them compute."""
        orders = Orders()
        held = self.held[worker]
        latest = {report.assignment: report for report in reports}
        for report in reports:
            # A trial may have been stopped while its report was on its way.
            if report.assignment in held and not report.pausing:
                decision = self._decide(held[report.assignment], report)
                if decision is Decision.STOP:
                    del held[report.assignment]
                    self.leaving.discard(report.assignment)
                if report.waiting or decision is Decision.STOP:
                    orders.decisions[report.assignment] = decision
        pausing = [number for number, report in latest.items() if report.pausing and number in held]
        self._fill(held, capacity, [number for number in pausing if number not in self.leaving], suits, orders)
        return orders

    def lose(self, worker: int, explanation: str) -> None:
        """Queue a dead worker's trials again. `explanation` is kept as the failure of one that has lost too many."""
        for assignment in reversed(self.held.pop(worker, {}).values()):
            ledger = self.ledgers[assignment.search]
            key = assignment.search, assignment.trial.id
            self.leaving.discard(assignment.number)
            ledger.in_doubt.add(assignment.trial.id)
            self.losses[key] += 1
            if self.losses[key] >= MOST_LOSSES:
                ledger.fail_without_worker(assignment.trial, explanation)
            else:
                ledger.put_back(assignment.trial)

    def _fill(
        self,
        held: dict[int, Assignment],
        capacity: int,
        pausing: list[int],
        suits: Callable[[Trial], bool],
        orders: Orders,
    ) -> None:
        """Give a worker trials for its free places, and for those of the trials that only wait for the store.

        A study's only worker waits too, so that the order of its trials does not depend on the store's speed.
        """
        while True:
            leaving = len(self.leaving.intersection(held))
            computing = len(held) - leaving
            can_make_room = pausing and len(self.held) > 1 and leaving < MOST_LEAVING
            if computing > capacity or (computing == capacity and not can_make_room):
                return
            assignment = self._next_assignment(list(held.values()), suits)
            if assignment is None:
                return
            if computing == capacity:
                self.leaving.add(pausing[-1])
                orders.decisions[pausing.pop()] = Decision.MAKE_ROOM
            held[assignment.number] = assignment
            orders.assignments.append(assignment)
            if assignment.prune:
                pausing.append(assignment.number)

    def _decide(self, assignment: Assignment, report: Report) -> Decision:
        for note in report.notes:
            self.note(note)
        self.losses.pop((assignment.search, assignment.trial.id), None)
        ledger = self.ledgers[assignment.search]
        decision = ledger.take(assignment.trial, report)
        if decision is Decision.CONTINUE and report.waiting and assignment.number in self.leaving:
            ledger.put_back(assignment.trial)
            return Decision.STOP
        return decision

    def _is_suspect(self, search: int, trial: Trial) -> bool:
        return self.losses[search, trial.id] >= SUSPECT_LOSSES

    def _next_assignment(self, held: list[Assignment], suits: Callable[[Trial], bool]) -> Assignment | None:
        """Take from the first ledger that has a trial to give, so that a worker seldom changes its data."""
        if any(self._is_suspect(assignment.search, assignment.trial) for assignment in held):
            return None
        for search, ledger in enumerate(self.ledgers):
            if trial := ledger.queue.peek(suits):
                if held and self._is_suspect(search, trial):
                    return None  # until this worker or another is empty
                return Assignment(
                    next(self.numbers),
                    search,
                    trial,
                    ledger.run_name(trial),
                    known_epochs=len(ledger.snapshot.history(trial).epochs),
                    history=ledger.hand_out(trial),
                    uses_card=self.uses_card(trial),
                    prune=ledger.has_lost_while_waiting(trial),
                )
        return None
