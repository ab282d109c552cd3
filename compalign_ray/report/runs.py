"""Read what the confirm runs predicted for the test split, and the test texts that the study keeps."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.errors import StoreError
from compalign_ray.metrics import METRICS
from compalign_ray.report.ranking import tested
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
    """The place of the seed that is best on dev, which is the one that `export` takes."""
    collapsed: bool
    """Whether every seed predicts one class for nearly all texts."""

    @property
    def predictions(self) -> np.ndarray:
        return self.runs.predictions[self.chosen]


def stored_predictions(study: Study, snapshot: Snapshot, trial: Trial) -> dict[str, np.ndarray]:
    test = snapshot.history(trial).test
    return study.trial(trial).predictions(test) if test else {}


def read_texts(study: Study, examples: int) -> pa.Table:
    """Return the stored start of each test text. If the file is gone, the texts are empty."""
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


def is_grouped(study: Study) -> bool:
    return "group" in (study.description() or {}).get("space", {}).get("task", {})


def _groups(study: Study, snapshot: Snapshot, trial: Trial) -> np.ndarray | None:
    """Number the group of each document that `trial` was tested on, if the study has stored them."""
    table = read_texts(study, len(stored_predictions(study, snapshot, trial)["label"]))
    if GROUP not in table.column_names:
        return None
    return np.unique(table[GROUP].to_numpy(), return_inverse=True)[1]


def _read_cell(study: Study, snapshot: Snapshot, groups: np.ndarray | None, cell: Cell) -> Tested:
    trials = tested(snapshot, cell)
    stored = [stored_predictions(study, snapshot, trial) for trial in trials]
    metric = snapshot.plan.metric
    predictions = np.array([arrays["prediction"] for arrays in stored])
    confidences = None
    if METRICS[metric].compared(stored[0]["label"]) == "classes":
        rows = np.arange(predictions.shape[1])
        confidences = np.nan_to_num([arrays["probabilities"][rows, arrays["prediction"]] for arrays in stored])
    standings = [snapshot.history(trial).standing or () for trial in trials]
    return Tested(
        cell,
        Runs(stored[0]["label"], predictions, metric, trials[0].deterministic, groups),
        confidences,
        chosen=standings.index(max(standings)),
        collapsed=all(snapshot.outcome(trial) == "collapsed" for trial in trials),
    )


def read_tested(study: Study, snapshot: Snapshot, cells: list[Cell]) -> dict[str, Tested]:
    """Read those of `cells` that have test scores. The keys are their names, in the same order."""
    cells = [cell for cell in cells if tested(snapshot, cell)]
    groups = _groups(study, snapshot, tested(snapshot, cells[0])[0]) if cells and is_grouped(study) else None
    with ThreadPoolExecutor(READERS) as pool:
        return {own.cell.name: own for own in pool.map(partial(_read_cell, study, snapshot, groups), cells)}
