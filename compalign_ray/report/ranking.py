"""The order of the cells on dev, and what each one's model costs. No test score has a say in either."""

from dataclasses import dataclass
from statistics import fmean, median

from compalign_ray.store.records import ENSEMBLE, Cell, TestRecord, Trial
from compalign_ray.store.snapshot import Snapshot


@dataclass(frozen=True)
class Cost:
    """The medians over a cell's confirm runs. Each is None where the runs have no record of it."""

    model_bytes: int | None
    predict_ms: float | None


def seed_runs(snapshot: Snapshot, cell: Cell) -> list[list[Trial]]:
    """Return, for each seed that has been tested in every fold, its confirm run in each."""
    by_fold = [
        [trial for trial in fold.confirmations(fold.cells[cell.name]) if fold.history(trial).test]
        for fold in snapshot.folds
    ]
    if not all(by_fold):
        return []
    # An ensemble can be deterministic in one fold and not in another. Its one run there stands for every seed.
    seeds = min((len(trials) for trials in by_fold if not trials[0].deterministic), default=1)
    return [[trials[seed % len(trials)] for trials in by_fold] for seed in range(seeds)]


def tested(snapshot: Snapshot, cell: Cell) -> list[Trial]:
    """Return the cell's confirm runs that have scored the test split."""
    return [trial for trials in seed_runs(snapshot, cell) for trial in trials]


def seed_counts(snapshot: Snapshot) -> set[int]:
    """Return how many seeds have a test score, for each cell that has some and that a seed changes."""
    cells = (cell for cell in snapshot.plan.cells if not cell.trials[0].deterministic)
    return {len(seed_runs(snapshot, cell)) for cell in cells} - {0}


def _test_records(snapshot: Snapshot, cell: Cell) -> list[TestRecord]:
    return [test for trial in snapshot.confirmations(cell) if (test := snapshot.history(trial).test)]


def cost_of(snapshot: Snapshot, cell: Cell) -> Cost:
    records = _test_records(snapshot, cell)
    leader = snapshot.leader(cell)
    if leader and leader.members and len(snapshot.folds) > 1:  # its export has the members of all folds
        members = [record for name in leader.members for record in _test_records(snapshot, snapshot.cells[name])[:1]]
        if records and all(member.costs for member in members):
            records = [records[0].costing({part: cost for member in members for part, cost in member.costs.items()})]
    sizes = [record.model_bytes for record in records if record.model_bytes is not None]
    times = [record.predict_ms for record in records if record.predict_ms is not None]
    return Cost(round(median(sizes)) if sizes else None, median(times) if times else None)


def scored_runs(snapshot: Snapshot, cell: Cell) -> list[Trial]:
    """Return the runs that a cell's scores are of: its confirm runs or, until there is one, the search's leader."""
    leader = snapshot.leader(cell)
    return tested(snapshot, cell) or ([leader] if leader else [])


def _standings(snapshot: Snapshot, cell: Cell) -> list[tuple[float, float] | None]:
    return [snapshot.history(trial).standing for trial in scored_runs(snapshot, cell)]


def has_collapsed(snapshot: Snapshot, cell: Cell) -> bool:
    """Tell whether even the cell's best run on dev, which `export` would take, gives every text one answer."""
    members = {name for trial in cell.trials for name in trial.members} & snapshot.cells.keys()
    if members and all(has_collapsed(snapshot, snapshot.cells[name]) for name in members):
        return True
    histories = map(snapshot.history, scored_runs(snapshot, cell))
    history = max(histories, key=lambda history: history.standing or (), default=None)
    return bool(history and history.best and history.best.collapsed)


def dev_score(snapshot: Snapshot, cell: Cell) -> float | None:
    """Return the mean dev score of the cell's confirm runs. Unlike its winner's, it is not the luckiest of many."""
    scores = [standing[0] for standing in _standings(snapshot, cell) if standing]
    return fmean(scores) if scores else None


def ensemble_members(snapshot: Snapshot) -> set[str]:
    """Name the cells that the study's ensemble is made of, in any fold."""
    return {name for cell in snapshot.plan.cells for trial in cell.trials for name in trial.members}


def ranked_cells(snapshot: Snapshot) -> list[Cell]:
    """Return the cells that have a score, the recommended one first and the rest by their dev scores.

    The best of many dev scores is partly luck, so an ensemble leads whatever its own score is. Its weights have already
    made way for any cell that is clearly better. If only one cell is left in it, that cell comes just before it.
    One whose seeds diverged at once comes after the others, and one that collapsed comes last.
    """
    members = ensemble_members(snapshot)
    leading = [ENSEMBLE, *members] if len(members) == 1 else [ENSEMBLE]

    def rank(cell: Cell) -> tuple[float, ...]:
        standings = _standings(snapshot, cell)
        scored = [standing for standing in standings if standing]
        # Rounding lets equal means tie, so that the loss decides between them.
        means = (round(fmean(part), 12) for part in zip(*scored, strict=True))
        place = leading.index(cell.name) if cell.name in leading else -1
        return not has_collapsed(snapshot, cell), place, len(scored) / len(standings), *means

    return sorted((cell for cell in snapshot.plan.cells if snapshot.leader(cell)), key=rank, reverse=True)


def recommended_cell(snapshot: Snapshot) -> Cell | None:
    return next((cell for cell in ranked_cells(snapshot) if not has_collapsed(snapshot, cell)), None)
