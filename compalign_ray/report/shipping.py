"""The runs that stand for a cell's exported model. Only dev scores choose them."""

from dataclasses import dataclass

import numpy as np

from compalign_ray.report.calibration import Answers
from compalign_ray.report.ranking import tested
from compalign_ray.store.records import Cell, EpochRecord, History, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import DEV


@dataclass(frozen=True)
class FoldRun:
    """A trial and its best epoch, with the fold that holds it. A study without folds is its own only one."""

    study: Study
    snapshot: Snapshot
    trial: Trial
    best: EpochRecord

    @property
    def history(self) -> History:
        return self.snapshot.history(self.trial)

    def checkpoint(self) -> bytes:
        return self.study.trial(self.trial).checkpoint(self.best)

    def predictions(self) -> dict[str, np.ndarray]:
        test = self.history.test
        return self.study.trial(self.trial).predictions(test) if test else {}


def shipped_runs(study: Study, snapshot: Snapshot, cell: Cell) -> list[FoldRun]:
    """Return the best run on dev in each fold that won with the cell's chosen settings.

    The first is the one to export. It is the median of them in its number of epochs or, for a linear model, in C.
    """
    leader = snapshot.leader(cell)
    folds = zip(study.folds, snapshot.folds, strict=False)
    runs = [run for fold, part in folds if (run := _best_run(fold, part, part.cells[cell.name]))]
    runs = [run for run in runs if run.trial.members or (leader and run.trial.params == leader.params)] or runs
    runs.sort(key=lambda run: (run.best.epoch, run.best.measures.get("fit/C", 0)))
    middle = (len(runs) - 1) // 2
    return runs[middle:] + runs[:middle]


def _best_run(study: Study, snapshot: Snapshot, cell: Cell) -> FoldRun | None:
    """Return the confirm run that is best on dev or, without one, the search's leader, if its weights are kept."""
    for trials in (tested(snapshot, cell), [snapshot.leader(cell)]):
        runs = []
        for trial in filter(None, trials):
            best, whole = snapshot.history(trial).best, snapshot.histories[trial.id]
            # Only the best of all its epochs is kept, which a lowered `max_epochs` may leave out.
            if best and best == whole.best and not whole.pruned:
                runs.append(FoldRun(study, snapshot, trial, best))
        if runs:
            return max(runs, key=lambda run: run.history.standing or ())
    return None


def pooled_dev(runs: list[FoldRun]) -> Answers | None:
    """Join each run's answers on its own fold's held-out rows. Return None if none of the runs has stored them."""
    stored = [arrays for run in runs if f"{DEV}label" in (arrays := run.predictions())]
    return Answers.held_out(stored) if stored else None
