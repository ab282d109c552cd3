"""A plan says which trials are wanted, given the records so far."""

from typing import Protocol

from compalign_ray.store.records import PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot


class Plan(Protocol):
    """A plan keeps nothing in the store of its own accord: on a resume, it is told again of each trial that ended."""

    def first(self, snapshot: Snapshot) -> list[Trial]:
        """Return the trials that are wanted from the start, in the order in which to run them."""

    def after(self, snapshot: Snapshot, ended: Trial) -> list[Trial]:
        """Return the trials that are wanted now that one has ended or failed."""

    def may_grow(self) -> bool:
        """Say whether a trial that is still running could lead to further ones."""


class GridPlan:
    """Wants every trial of every cell and then, as each cell ends, its winner's confirmations and its audits."""

    def __init__(self, record: PlanRecord) -> None:
        self.record = record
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
