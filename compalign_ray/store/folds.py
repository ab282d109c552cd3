"""A study under `task.folds`. Each fold is a whole study of its own, and this module shows them as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.store.earlier import study_files
from compalign_ray.store.files import Files
from compalign_ray.store.parts import StudyOfParts, fold_count, fold_location
from compalign_ray.store.pooling import pooled_leader, pooled_notes
from compalign_ray.store.records import ENSEMBLE, Cell, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study


def one_task(files: Files) -> Study:
    """Open the study of one task, whether it has folds or not."""
    study = Study(files)
    return FoldedStudy(files) if fold_count(study.description()) else study


@dataclass(frozen=True)
class PooledSnapshot(Snapshot):
    """A cell has the trials of all folds. Its leader is chosen over all of them."""

    parts: Sequence[Snapshot]

    @property
    def folds(self) -> Sequence[Snapshot]:
        return self.parts

    def leader(self, cell: Cell) -> Trial | None:
        return pooled_leader(self.parts, cell.name)

    def confirmations(self, cell: Cell) -> list[Trial]:
        return [trial for part in self.parts for trial in part.confirmations(part.cells[cell.name])]

    def audits(self, cell: Cell) -> list[Trial]:
        return [trial for part in self.parts for trial in part.audits(part.cells[cell.name])]

    @property
    def complete(self) -> bool:
        return not self.plan.growing and all(part.complete for part in self.parts)


class FoldedStudy(StudyOfParts):
    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.count = fold_count(self.own_description) or 0

    @cached_property
    def folds(self) -> Sequence[Study]:
        """The first folds, as far as the last run has reached them."""
        folds = (Study(study_files(fold_location(self.files.location, n))) for n in range(1, self.count + 1))
        return list(takewhile(self.has_reached, folds))

    def description(self) -> dict[str, Any]:
        first = self.folds[0].description() if self.folds else None
        return (first or self.own_description) | {"space": self.own_description["space"]}

    def snapshot(self, plan: PlanRecord | None = None) -> Snapshot:
        """Pool the first folds, as far as they have ended, or else show the first alone."""
        if not self.folds:
            raise InputError(f"{self.files.location} has started no fold yet. Wait, or repeat its `run` command.")
        parts = [self.folds[0].snapshot()]
        if parts[0].ended:
            for fold in self.folds[1:]:
                if (part := _ended(fold)) is None:
                    break
                parts.append(part)
        histories = {name: history for part in parts for name, history in part.histories.items()}
        return PooledSnapshot(self._pooled_plan(parts), histories, parts)

    def _pooled_plan(self, parts: Sequence[Snapshot]) -> PlanRecord:
        first = parts[0].plan
        cells = [
            replace(cell, trials=[trial for part in parts for trial in part.cells[cell.name].trials])
            for cell in first.cells
            if all(cell.name in part.cells for part in parts)
        ]
        if not cells:
            raise InputError(f"No cell of {self.files.location} ran in every fold. Run it with a larger --budget.")
        notes = pooled_notes(parts)
        has_ensemble = len(parts) > 1 and any(cell.name == ENSEMBLE for cell in cells)
        if has_ensemble and (ensemble := pooled_leader(parts, ENSEMBLE)):
            notes.append(
                f"Over all folds, the ensemble is {ensemble.params['members']}. That is the mean of the weights that "
                "each fold chose on its own dev rows, and was tested with."
            )
        if lacking := [name for name in parts[0].cells if not all(name in part.cells for part in parts)]:
            notes.append(f"These cells did not run in every fold, and are left out: {'; '.join(lacking)}.")
        if len(parts) < self.count:
            following = fold_location(self.files.location, len(parts) + 1)
            notes.append(f"These figures cover {len(parts)} of the {self.count} folds. The next is in {following}.")
        growing = len(parts) < self.count or any(part.plan.growing for part in parts)
        return replace(first, cells=cells, notes=notes, growing=growing)

    def test_looks(self, snapshot: Snapshot) -> tuple[int, int]:
        looks = [fold.test_looks(part) for fold, part in zip(self.folds, snapshot.folds, strict=False)]
        return sum(now for now, _ in looks), sum(earlier for _, earlier in looks)


def _ended(fold: Study) -> Snapshot | None:
    """Return a fold's snapshot if it has nothing left to run."""
    try:
        snapshot = fold.snapshot()
    except InputError:  # it has no plan yet, or no cell in it
        return None
    return snapshot if snapshot.ended else None
