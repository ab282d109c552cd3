"""Read what the confirm runs predicted for the test split, and the test texts that the study keeps."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.errors import StoreError
from compalign_ray.metrics import METRICS
from compalign_ray.report.ranking import has_collapsed, seed_runs
from compalign_ray.report.statistics import Runs
from compalign_ray.store.records import Cell, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import GROUP, READERS, TEST_TEXTS, Study


@dataclass(frozen=True)
class Tested:
    """A cell whose confirm runs have scored the test split."""

    cell: Cell
    runs: Runs
    confidences: np.ndarray | None
    """For each seed and document, the probability of the class that was predicted, if the task has classes."""
    chosen: int
    """The place of the seed that is best on dev. Without folds, it is the one that `export` takes."""
    collapsed: bool
    """Whether even that seed gives nearly all texts one answer."""

    @property
    def predictions(self) -> np.ndarray:
        return self.runs.predictions[self.chosen]


def stored_predictions(study: Study, snapshot: Snapshot, trial: Trial) -> dict[str, np.ndarray]:
    test = snapshot.history(trial).test
    return study.trial(trial).predictions(test) if test else {}


def read_texts(study: Study, sizes: Sequence[int]) -> pa.Table:
    """Return the stored start of each test text, given the number of them in each fold."""
    tables = [_fold_texts(fold, size) for fold, size in zip(study.folds, sizes, strict=False)]
    return pa.concat_tables(tables, promote_options="default")


def _fold_texts(study: Study, examples: int) -> pa.Table:
    """If the file is gone, the texts are empty."""
    stored = study.files.read(TEST_TEXTS)
    if stored is None:
        return pa.table({"text": [""] * examples})
    try:
        table = pq.read_table(io.BytesIO(stored))
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError):
        table = None
    if table is None or "text" not in table.column_names or len(table) != examples:
        raise StoreError(
            f"{study.files.place(TEST_TEXTS)} is cut short or damaged. Repeat the study's `run` command, which writes "
            "it again, or delete it to get a report without the texts."
        )
    return table


def is_grouped(study: Study, snapshot: Snapshot) -> bool:
    """Say whether the test rows come in groups: those of `task.group`, or the sentences of a tagger's tokens."""
    has_key = "group" in (study.description() or {}).get("space", {}).get("task", {})
    return has_key or METRICS[snapshot.plan.metric].scores_tokens


def _groups(study: Study, runs: Runs) -> np.ndarray | None:
    """Number the group of each document, if the study has stored them. No group is in two folds."""
    table = read_texts(study, runs.fold_sizes)
    if GROUP not in table.column_names or table[GROUP].null_count:
        return None
    return np.unique(runs.folds * len(table) + table[GROUP].to_numpy(), return_inverse=True)[1]


def _read_run(study: Study, snapshot: Snapshot, trial: Trial) -> dict[str, np.ndarray]:
    """Keep of a run's probabilities only that of each predicted class, since all of them would fill the memory."""
    stored = stored_predictions(study, snapshot, trial)
    kept = {name: stored[name] for name in ("label", "prediction")}
    if METRICS[snapshot.plan.metric].compared(stored["label"]) == "classes":
        rows = np.arange(len(stored["label"]))
        kept["confidence"] = np.nan_to_num(stored["probabilities"][rows, stored["prediction"]])
    return kept


def _mean_standing(snapshot: Snapshot, trials: list[Trial]) -> tuple[float, ...]:
    """Average one seed's standing on dev over the folds."""
    standings = [standing for trial in trials if (standing := snapshot.history(trial).standing)]
    return tuple(np.mean(standings, 0).tolist()) if standings else ()


def _read_cell(study: Study, snapshot: Snapshot, cell: Cell) -> Tested:
    seeds = seed_runs(snapshot, cell)
    stored = [[_read_run(fold, snapshot, t) for fold, t in zip(study.folds, trials, strict=False)] for trials in seeds]
    pooled = {name: np.array([np.concatenate([run[name] for run in runs]) for runs in stored]) for name in stored[0][0]}
    runs = Runs(
        pooled["label"][0],
        pooled["prediction"],
        snapshot.plan.metric,
        deterministic=all(trial.deterministic for trial in seeds[0]),
        fold_starts=tuple(np.cumsum([len(run["label"]) for run in stored[0][:-1]], dtype=int)),
    )
    standings = [_mean_standing(snapshot, trials) for trials in seeds]
    collapsed = has_collapsed(snapshot, cell)
    return Tested(cell, runs, pooled.get("confidence"), standings.index(max(standings)), collapsed)


def read_tested(study: Study, snapshot: Snapshot, cells: list[Cell]) -> dict[str, Tested]:
    """Read those of `cells` that have test scores. The keys are their names, in the same order."""
    with ThreadPoolExecutor(READERS) as pool:
        found = list(pool.map(partial(_read_cell, study, snapshot), [c for c in cells if seed_runs(snapshot, c)]))
    groups = _groups(study, found[0].runs) if found and is_grouped(study, snapshot) else None
    return {result.cell.name: replace(result, runs=replace(result.runs, groups=groups)) for result in found}
