"""Under `task.folds`, all folds choose the cell, and the first fold gives its model."""

from dataclasses import replace

from compalign_ray.report.findings import find
from compalign_ray.report.numbers import score_text
from compalign_ray.report.ranking import recommended_cell
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study


def exported_fold(study: Study, pooled: Snapshot, cell: str | None) -> tuple[Study, Snapshot, str | None]:
    """Return the first fold, with a note for the model's card, and the name of the cell to take from it."""
    if cell is None and (recommended := recommended_cell(pooled)):
        cell = recommended.name
    note = "The study had folds, and this model's dev and test scores are those of the first fold."
    if tested := find(study, pooled).tested.get(str(cell)):
        score = f"{pooled.plan.metric} of {score_text(tested.runs.mean)}"
        note += f" Pooled over {len(pooled.folds)} folds, this cell has a test {score}, which is the better estimate."
    first = pooled.folds[0]
    plan = replace(first.plan, notes=[note, *first.plan.notes], growing=not pooled.complete)
    return study.folds[0], replace(first, plan=plan), cell
