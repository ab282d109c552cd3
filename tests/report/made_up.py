"""Studies whose predictions a test chooses, written through the real store."""

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from compalign_ray.metrics import METRICS
from compalign_ray.store import records
from compalign_ray.store.records import Cell, EpochRecord, PlanRecord, Trial, cell_name
from compalign_ray.store.study import TEST_TEXTS
from tests.support import read_study


@dataclass
class MadeUp:
    """A cell. `predictions` has a row for each seed, and None leaves the cell without any record."""

    values: dict
    predictions: np.ndarray | None
    dev: float = 0.5
    search_dev: float = 0.5
    model_bytes: int | None = None
    predict_ms: float | None = None
    collapsed: tuple = ()
    """The numbers of the seeds that are recorded as collapsed."""


def guesses(rng, labels, share, seeds=3):
    """Return predictions of which `share` are right, and the others the next class."""
    return np.where(rng.random((seeds, len(labels))) < share, labels, (labels + 1) % (labels.max() + 1))


def _epoch(dev, *, collapsed=False):
    return EpochRecord(1, {}, dev, 1.0, collapsed, 1, None, None, 1.0, 1.0, 0.0, "node")


def _confirm(study, plan, winner, cell, labels):
    for seed, (trial, predictions) in enumerate(zip(plan.confirmations(winner), cell.predictions, strict=False)):
        probabilities = np.eye(len(plan.labels), dtype=np.float32)[predictions] * np.float32(0.9)
        arrays = {"label": labels, "prediction": predictions.copy(), "probabilities": probabilities}
        score = METRICS[plan.metric](labels, predictions)
        test = records.TestRecord(score, 1.0, "predictions.safetensors", {}, cell.model_bytes, cell.predict_ms)
        study.trial(trial).commit_epoch(_epoch(cell.dev, collapsed=seed in cell.collapsed), None)
        study.trial(trial).commit_test(test, safetensors.numpy.save(arrays))


def write_study(out, cells, labels, *, metric="accuracy", names=None, groups=None):
    """The first cell is the reference of all others. A cell with one row of predictions is deterministic."""
    planned = []
    for number, cell in enumerate(cells):
        name = cell_name(cell.values)
        steady = cell.predictions is not None and len(cell.predictions) == 1
        trial = Trial(f"trial{number}", name, {**cell.values, "preprocess": "plain"}, 0, deterministic=steady)
        planned.append(Cell(name, cell.values, [trial], planned[0].name if planned else None))
    grid = list(dict.fromkeys(key for cell in cells for key in cell.values))
    names = names or [f"class {number}" for number in range(labels.max() + 1)]
    plan = PlanRecord("generated", grid, planned, 1, [], 3, 0, 3, metric, names, {}, [])
    study = read_study(out)
    columns = {"text": [f"text {number}" for number in range(1, len(labels) + 1)]}
    task = {}
    if groups is not None:
        columns["group"] = groups
        task["group"] = "author"
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    study.files.write(TEST_TEXTS, buffer.getvalue())
    study.begin({"space": {"task": task}}, plan, "token")
    for cell, planned_cell in zip(cells, planned, strict=True):
        if cell.predictions is not None:
            study.trial(planned_cell.trials[0]).commit_epoch(_epoch(cell.search_dev), None)
            _confirm(study, plan, planned_cell.trials[0], cell, labels)
    return study
