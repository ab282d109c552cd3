"""The driver's side of the workers: hand them the ledgers' trials, and take their reports to the ledgers."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from compalign_ray.models.finding import find_model
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.messages import Assignment, Decision, Orders, Report
from compalign_ray.space.schema import Resources
from compalign_ray.store.records import Trial

LOOK_AHEAD = 4096
"""How far into a ledger's queue a trial for one kind of worker is looked for."""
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
        self.losses: Counter[tuple[int, str]] = Counter()
        """By the search and the trial's id."""
        self.noted: set[str] = set()

    @property
    def done(self) -> bool:
        return all(ledger.exhausted for ledger in self.ledgers) and not any(self.held.values())

    def uses_card(self, trial: Trial) -> bool:
        return self.model_uses_card(trial.params["model"])

    def outstanding(self) -> Iterator[Trial]:
        """Yield the trials that workers hold, and those at the front of the queues."""
        for assignments in self.held.values():
            yield from (assignment.trial for assignment in assignments.values())
        for ledger in self.ledgers:
            yield from itertools.islice(ledger.queue, LOOK_AHEAD)

    def note(self, message: str) -> None:
        if message not in self.noted:
            self.noted.add(message)
            self.reporter.note(message)

    def answer(
        self, worker: int, reports: Sequence[Report], capacity: int, suits: Callable[[Trial], bool] = lambda _: True
    ) -> Orders:
        """Decide on a worker's reports, and give it trials that suit it until it holds `capacity`."""
        orders = Orders()
        held = self.held[worker]
        for report in reports:
            if report.assignment not in held:  # it was stopped while this report was on its way
                continue
            decision = self._decide(held[report.assignment], report)
            if decision is Decision.STOP:
                del held[report.assignment]
            if report.waiting or decision is Decision.STOP:
                orders.decisions[report.assignment] = decision
        while len(held) < capacity and (assignment := self._next_assignment(list(held.values()), suits)):
            held[assignment.number] = assignment
            orders.assignments.append(assignment)
        return orders

    def lose(self, worker: int, explanation: str) -> None:
        """Queue a dead worker's trials again. `explanation` is kept as the failure of one that has lost too many."""
        for assignment in reversed(self.held.pop(worker, {}).values()):
            ledger = self.ledgers[assignment.search]
            key = assignment.search, assignment.trial.id
            self.losses[key] += 1
            if self.losses[key] >= MOST_LOSSES:
                ledger.fail_without_worker(assignment.trial, explanation)
            elif ledger.plan.wants(assignment.trial):
                ledger.queue.appendleft(assignment.trial)

    def _decide(self, assignment: Assignment, report: Report) -> Decision:
        for note in report.notes:
            self.note(note)
        self.losses.pop((assignment.search, assignment.trial.id), None)
        return self.ledgers[assignment.search].take(assignment.trial, report)

    def _is_suspect(self, search: int, trial: Trial) -> bool:
        return self.losses[search, trial.id] >= SUSPECT_LOSSES

    def _next_assignment(self, held: list[Assignment], suits: Callable[[Trial], bool]) -> Assignment | None:
        """Take from the first ledger that has a trial to give, so that a worker seldom changes its data."""
        if any(self._is_suspect(assignment.search, assignment.trial) for assignment in held):
            return None
        for search, ledger in enumerate(self.ledgers):
            for place, trial in enumerate(itertools.islice(ledger.queue, LOOK_AHEAD)):
                if not suits(trial):
                    continue
                if held and self._is_suspect(search, trial):
                    return None  # until this worker or another is empty
                del ledger.queue[place]
                return Assignment(
                    next(self.numbers),
                    search,
                    trial,
                    ledger.run_name(trial),
                    known_epochs=len(ledger.snapshot.history(trial).epochs),
                    uses_card=self.uses_card(trial),
                    prune=ledger.has_lost_while_waiting(trial),
                )
        return None
