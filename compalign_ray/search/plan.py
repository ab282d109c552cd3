"""A plan says which trials are wanted, given the records so far."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

from compalign_ray.store.records import PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot


class Plan(ABC):
    """A plan writes nothing itself. The ledger stores its `record` whenever that is replaced."""

    is_fixed = False
    """Whether `first` gives all its search trials. They may then start in any order."""

    def __init__(self, record: PlanRecord) -> None:
        self.record = record
        self.slots = 1
        """How many workers the executor has just now. The trials of a pack share their worker's time."""
        self.seats = 1
        """How many trials those workers can hold at once."""
        self.widths: dict[str, int] = {}
        """For a cell whose trials ask for more than others, how many of the slots each fills."""
        self.tuned = {cell.name: list(dict.fromkeys([*cell.tuned(), *cell.ranges])) for cell in record.cells}
        """The parameters in which each cell's trials differ, or will."""

    @abstractmethod
    def first(self, snapshot: Snapshot) -> list[Trial]:
        """Return the trials that are wanted from the start, in the order in which to run them."""

    @abstractmethod
    def after(self, snapshot: Snapshot, ended: Trial) -> list[Trial]:
        """Return the trials that are wanted now that one has ended or failed, in this run or in an earlier one."""

    @abstractmethod
    def may_grow(self) -> bool:
        """Say whether further trials could still be wanted."""

    def encoding_seconds(self) -> float:
        """Return how long the encoding stage may take."""
        return math.inf

    def start(self, snapshot: Snapshot, unencoded: dict[str, float | None]) -> list[Trial]:
        """Return what is wanted once trials can run. `unencoded` has the views that there was no time to encode."""
        return []

    def review(self, snapshot: Snapshot) -> list[Trial]:
        """Return what is wanted now that time has passed, or that `seats` has changed."""
        return []

    def priced(self, snapshot: Snapshot, timing: Trial, epoch_seconds: float) -> list[Trial]:
        """Return what is wanted now that a trial of the stage `timing` has priced its cell."""
        return []

    def wants(self, trial: Trial) -> bool:
        """Say whether a trial that was asked for is still wanted."""
        return True

    def seconds_left(self) -> float | None:
        """Return the time that the run has left, if it has a limit. Raises OutOfTime when trials have to stop."""
        return None

    def close(self, snapshot: Snapshot) -> None:
        """Settle the record, since no further trial will run."""
        self.record = replace(self.record, growing=False)


class GridPlan(Plan):
    """Wants every trial of every cell and then, as each cell ends, its winner's confirmations and its audits."""

    is_fixed = True

    def __init__(self, record: PlanRecord) -> None:
        super().__init__(record)
        self.cells = {cell.name: cell for cell in record.cells}
        self.searching = {cell.name: {trial.id for trial in cell.trials} for cell in record.cells}

    def first(self, snapshot: Snapshot) -> list[Trial]:
        # An id is a hash, so this shuffles them: early arrivals at a rung are favoured.
        return sorted((trial for cell in self.record.cells for trial in cell.trials), key=lambda trial: trial.id)

    def after(self, snapshot: Snapshot, ended: Trial) -> list[Trial]:
        if ended.stage != "search":
            return []
        self.searching[ended.cell].discard(ended.id)
        return [] if self.searching[ended.cell] else snapshot.followers(self.cells[ended.cell])

    def may_grow(self) -> bool:
        return bool(self.record.seeds or self.record.audit) and any(self.searching.values())
