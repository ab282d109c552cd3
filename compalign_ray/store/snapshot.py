"""A study at one moment: which trials count, how each stands, and who has won."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from compalign_ray.store.records import Cell, History, PlanRecord, Trial

_UNSTARTED = History()


@dataclass(frozen=True)
class Snapshot:
    plan: PlanRecord
    histories: dict[str, History]

    @property
    def folds(self) -> "Sequence[Snapshot]":
        """The snapshots that it is made of. A study without folds is its own only one."""
        return [self]

    @cached_property
    def cells(self) -> dict[str, Cell]:
        return {cell.name: cell for cell in self.plan.cells}

    def history(self, trial: Trial) -> History:
        return self.histories.get(trial.id, _UNSTARTED).until(self.plan.max_epochs)

    def outcome(self, trial: Trial) -> str | None:
        return self.history(trial).outcome(trial, self.plan.max_epochs)

    def searched(self, cell: Cell) -> bool:
        return all(self.outcome(trial) for trial in cell.trials)

    def leader(self, cell: Cell) -> Trial | None:
        """The best on dev so far. One that ran all its epochs ranks above any that did not."""

        def rank(trial: Trial) -> tuple[object, ...]:
            history = self.history(trial)
            whole = len(history.epochs) == trial.epochs(self.plan.max_epochs) and not history.diverged
            return whole, not history.pruned, history.standing, trial.id

        scored = (t for t in cell.trials if self.history(t).standing and self.outcome(t) != "failed")
        return max(scored, key=rank, default=None)

    def winner(self, cell: Cell) -> Trial | None:
        return self.leader(cell) if self.searched(cell) else None

    def confirmations(self, cell: Cell) -> list[Trial]:
        winner = self.winner(cell) if self.plan.seeds else None
        return self.plan.confirmations(winner, unopposed=len(cell.trials) == 1) if winner else []

    def audits(self, cell: Cell) -> list[Trial]:
        if not self.plan.audit or not self.searched(cell):
            return []
        return self.plan.audits([trial for trial in cell.trials if self.history(trial).pruned])

    def followers(self, cell: Cell) -> list[Trial]:
        """What runs once a cell is searched."""
        return self.confirmations(cell) + self.audits(cell)

    def members(self, trial: Trial) -> list[Trial]:
        """Return the confirm trials that one of the ensemble's is made of. A member with fewer seeds repeats them."""
        cells = {cell.name: cell for cell in self.plan.cells}
        number = self.confirmations(cells[trial.cell]).index(trial)
        seeds = (self.confirmations(cells[name]) for name in trial.members)
        return [member_seeds[number % len(member_seeds)] for member_seeds in seeds]

    def failures(self) -> dict[str, list[str]]:
        """The ids of failed trials, by the first line of the cause."""
        causes: dict[str, list[str]] = {}
        for trial in self.trials():
            if self.outcome(trial) == "failed":
                causes.setdefault(str(self.history(trial).failure).partition("\n")[0], []).append(trial.id)
        return causes

    def trials(self) -> list[Trial]:
        return [trial for cell in self.plan.cells for trial in (*cell.trials, *self.followers(cell))]

    def counts(self) -> dict[str, Counter[str]]:
        """Trials by stage and state. Confirmations of cells that have no winner yet are `waiting`."""
        counts: dict[str, Counter[str]] = {"search": Counter(), "confirm": Counter(), "audit": Counter()}
        for trial in self.trials():
            state = self.outcome(trial) or ("started" if self.history(trial).epochs else "waiting")
            counts[trial.stage][state] += 1
        for cell in self.plan.cells:
            if not self.searched(cell):
                counts["confirm"]["waiting"] += self.plan.seeds_for(cell.trials[0])
        return {stage: +counter for stage, counter in counts.items()}

    @property
    def ended(self) -> bool:
        """Whether no trial is still to come or to end. Some may have failed."""
        return not self.plan.growing and all(map(self.outcome, self.trials()))

    @property
    def complete(self) -> bool:
        """Whether no trial is still to come or to end, and every cell has a winner."""
        settled = all(self.outcome(trial) not in (None, "failed") for trial in self.trials())
        return settled and not self.plan.growing and all(self.winner(cell) for cell in self.plan.cells)
