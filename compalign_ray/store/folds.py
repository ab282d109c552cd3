"""A study under `task.folds`. Each fold is a whole study of its own, and this module shows them as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.store.earlier import Unfinished, earlier_location, study_files
from compalign_ray.store.files import Files
from compalign_ray.store.pooling import pooled_leader, pooled_notes
from compalign_ray.store.records import ENSEMBLE, Cell, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import encode

FOLDS = "folds"


def fold_location(out: str, number: int) -> str:
    return f"{out.rstrip('/')}/{FOLDS}/{number}"


def fold_count(description: dict[str, Any] | None) -> int | None:
    """Return the number of folds that a study pools, or None if it is a single study."""
    task = (description or {}).get("space", {}).get("task", {})
    return None if "fold" in task else task.get("folds")


def open_study(location: str, reporter: Reporter = SILENT, *, latest: bool = False) -> Study:
    """Open a study for reading, whether it has folds or not.

    It shows its last finished results, if it has any. With `latest`, it shows its latest run, however far that is.
    """
    files = study_files(location)
    if not latest and (unfinished := Unfinished.read(files)) and unfinished.results:
        reporter.note(
            "These are the study's last finished results. A later run is still going, or has stopped: "
            f"`compalign-search status {location}` shows how far it is."
        )
        files = study_files(earlier_location(files, unfinished.results))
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


class FoldedStudy(Study):
    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.own_description = super().description() or {}
        self.count = fold_count(self.own_description) or 0

    @classmethod
    def declare(cls, files: Files, space: dict[str, Any], started_at: float) -> None:
        """Say that a run of all folds begins. A fold counts again once this run has reached it."""
        description = {"space": space, "started_at": started_at, "inputs": {}, "location": files.location}
        files.write("study.json", encode(description))

    @cached_property
    def folds(self) -> Sequence[Study]:
        """The folds that the last run has reached. Later ones may still hold another space or other data."""
        reached = []
        for number in range(1, self.count + 1):
            fold = Study(study_files(fold_location(self.files.location, number)))
            if (fold.description() or {}).get("started_at", 0) < self.own_description["started_at"]:
                break
            reached.append(fold)
        return reached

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
