"""Choose what an export holds. Under folds, every choice rests on the dev splits of all of them."""

from dataclasses import dataclass
from typing import Any

import safetensors.numpy

from compalign_ray.errors import CompalignError, InputError, suggest
from compalign_ray.report.findings import find
from compalign_ray.report.ranking import dev_score, ranked_cells
from compalign_ray.report.shipping import FoldRun, pooled_dev, shipped_runs
from compalign_ray.report.tables import scores_beside
from compalign_ray.store.records import Cell, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.tasks.mixing import Mixing


@dataclass(frozen=True)
class Choice:
    """A cell to export. In each list of runs, the first gives the weights, and the rest are from other folds."""

    study: Study
    snapshot: Snapshot
    cell: Cell
    runs: list[FoldRun]

    @property
    def is_pooled(self) -> bool:
        return len(self.snapshot.folds) > 1

    @property
    def trial(self) -> Trial:
        """The exported trial. For an ensemble under folds, it has the members and the weights of all folds."""
        trial = self.runs[0].trial
        return (trial.members and self.is_pooled and self.snapshot.leader(self.cell)) or trial

    @property
    def networks(self) -> list[list[FoldRun]]:
        """The runs of the model, or of each member of an ensemble."""
        run = self.runs[0]
        if not run.trial.members:
            return [self.runs]
        if self.is_pooled:
            return [choose(self.study, self.snapshot, name).runs for name in self.trial.members]
        bests = ((member, run.snapshot.history(member).best) for member in run.snapshot.members(run.trial))
        return [[FoldRun(run.study, run.snapshot, member, best)] for member, best in bests if best]

    def mixture(self, mixing: Mixing) -> dict[str, list[float]]:
        """Return the weight and the temperature of each member of an ensemble."""
        if not self.is_pooled:
            return {name: values.tolist() for name, values in safetensors.numpy.load(self.runs[0].checkpoint()).items()}
        temperatures = [dev.temperature(mixing) if (dev := pooled_dev(runs)) else 1.0 for runs in self.networks]
        return {"weights": list(self.trial.members.values()), "temperatures": temperatures}

    def scores(self) -> dict[str, Any]:
        """Return the exported run's scores or, under folds, the cell's as the report has them."""
        if self.is_pooled:
            tested = find(self.study, self.snapshot).tested.get(self.cell.name)
            return {
                "dev_score": dev_score(self.snapshot, self.cell),
                "test_score": tested and float(tested.runs.mean),
                "test_beside": scores_beside(self.snapshot, self.cell),
                "folds": len(self.snapshot.folds),
            }
        run = self.runs[0]
        test = run.history.test
        return {
            "dev_score": run.best.dev_score,
            "test_score": test and test.score,
            "test_beside": test.beside if test else {},
        }


def choose(study: Study, snapshot: Snapshot, cell_name: str | None) -> Choice:
    """Take the named cell or the recommended one. No test score chooses anything."""
    if cell_name is not None and cell_name not in snapshot.cells:
        raise InputError(f"--cell: the study has no cell {cell_name!r}. {suggest(cell_name, snapshot.cells)}")
    for cell in ranked_cells(snapshot):
        if cell_name in (None, cell.name) and (runs := shipped_runs(study, snapshot, cell)):
            return Choice(study, snapshot, cell, runs)
    raise CompalignError(
        "No trial there has weights to export: it has not got far enough, was pruned, or was best after the "
        "present asha.max_epochs. Run the study to its end with confirm.seeds of 1 or more."
    )
