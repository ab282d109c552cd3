"""Say how a run differs from the study's last one, wherever that takes results out of the tables."""

from typing import Any

from compalign_ray.models.own.records import edited, records_in
from compalign_ray.preparation.trial_ids import changed_inputs
from compalign_ray.store.records import DERIVED, PlanRecord
from compalign_ray.store.snapshot import Snapshot


def causes_of_change(
    before: dict[str, Any], description: dict[str, Any], last: PlanRecord | None, record: PlanRecord
) -> list[str]:
    """Return a sentence for each change, of the data, the code or the views, that the space does not show."""
    causes = []
    if changed := changed_inputs(before, description):
        causes.append(
            f"The content of {', '.join(changed)} has changed since the last run. Trials that saw the old "
            "content leave the tables, and are run again."
        )
    if names := edited(records_in(before), records_in(description)):
        causes.append(
            f"The code of {', '.join(names)} has changed since the last run. Trials of the old code "
            "leave the tables, and are run again."
        )
    if not causes and last and before["inputs"] == description["inputs"] and (revised := _revised_cells(last, record)):
        causes.append(
            f"compalign-ray now trains or identifies the trials of {len(revised)} of the cells in another way, such as "
            f"{revised[0]}. The stored ones leave the tables, and are run again."
        )
    # A cell that names no views reads all that suit it, so a new embedding changes what it is.
    views = {cell.name: cell.views for cell in last.cells} if last else {}
    if cells := [cell for cell in record.cells if views.get(cell.name, cell.views) != cell.views]:
        causes.append(
            f"{len(cells)} of the cells now read other views, and are run again: {cells[0].name} has {cells[0].views} "
            f"in place of {views[cells[0].name]}. To compare the two, list both in grid.views."
        )
    return causes


def _revised_cells(last: PlanRecord, record: PlanRecord) -> list[str]:
    """Name the cells in which a trial has a new id, though its parameters, its seed and its metric are the same."""
    if last.metric != record.metric:
        return []
    stored = {cell.name: cell for cell in last.cells if cell.name not in DERIVED}
    return [
        cell.name
        for cell in record.cells
        if cell.name in stored
        and any(
            old.id != new.id and old.seed == new.seed and old.params.items() <= new.params.items()
            for old, new in zip(stored[cell.name].trials, cell.trials, strict=False)
        )
    ]


def leaves_the_tables(results: Snapshot, record: PlanRecord) -> bool:
    """Say whether any search trial of the last results, or of one fold of them, is not in the plan."""
    planned = {trial.id for cell in record.cells for trial in cell.trials}
    searched = (trial for cell in results.plan.cells if cell.name not in DERIVED for trial in cell.trials)
    return any(trial.id not in planned and results.outcome(trial) != "failed" for trial in searched)
