"""Where the confirmed models go wrong on the test split."""

import io
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.errors import StoreError
from compalign_ray.metrics import METRICS, confusion
from compalign_ray.report.findings import stored_predictions, tested
from compalign_ray.report.formats import score_text
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import SLICE, TEST_TEXTS, Study

MAX_CLASSES = 20
"""The most classes in the confusion matrix."""
MAX_ERRORS = 10
"""The most texts in the list of errors."""


def _test_table(study: Study, examples: int) -> pa.Table:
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


def errors(study: Study, snapshot: Snapshot) -> dict[str, Any] | None:
    """Return the confusion matrix and the worst errors of the first confirm seed of the best cell on dev."""
    cell = next((cell for cell in snapshot.ranked_cells() if tested(snapshot, cell)), None)
    if cell is None:
        return None
    arrays = stored_predictions(study, snapshot, tested(snapshot, cell)[0])
    labels = arrays["label"]
    predictions = np.nan_to_num(arrays["prediction"], nan=1)
    texts = _test_table(study, len(labels))["text"].to_pylist()
    compared = METRICS[snapshot.plan.metric].compares
    if compared == "counts":
        found = _parse_errors(texts, labels, predictions)
    elif compared == "scores":
        found = _score_errors(texts, labels, predictions, snapshot.plan.labels)
    else:
        found = _class_errors(texts, labels, predictions, arrays["probabilities"], snapshot.plan.labels)
    return {"cell": cell.title, **found}


def _worst(badness: np.ndarray) -> list[int]:
    """Return the positions of the worst examples, among those that are wrong at all."""
    return [number for number in np.argsort(-badness, kind="stable")[:MAX_ERRORS] if badness[number] > 0]


def _matrix(labels: np.ndarray, predictions: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Return the confusion matrix of the commonest classes."""
    counts = confusion(labels, predictions, len(names))
    shown = np.sort(np.argsort(-counts.sum(1), kind="stable")[:MAX_CLASSES])
    return {"names": [names[i] for i in shown], "counts": counts[np.ix_(shown, shown)].tolist()}


def _class_errors(
    texts: list[str], labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray, names: list[str]
) -> dict[str, Any]:
    sureness = np.nan_to_num(probabilities[np.arange(len(labels)), predictions])
    worst = _worst(np.where(labels != predictions, sureness, 0))
    return {
        **_matrix(labels, predictions, names),
        "columns": ["label", "prediction", "sureness"],
        "worst": [(texts[n], names[labels[n]], names[predictions[n]], f"{sureness[n]:.0%}") for n in worst],
    }


def _score_errors(texts: list[str], labels: np.ndarray, predictions: np.ndarray, names: list[str]) -> dict[str, Any]:
    """The matrix counts each score at the nearest step of its scale."""
    distance = np.abs(labels - predictions)
    return {
        **_matrix(np.floor(labels - 0.5).astype(int), np.floor(predictions - 0.5).astype(int), names),
        "columns": ["label", "prediction", "distance"],
        "worst": [
            (texts[n], f"{labels[n]:.2f}", f"{predictions[n]:.2f}", f"{distance[n]:.2f}") for n in _worst(distance)
        ],
    }


def _parse_errors(texts: list[str], true: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    right = counts.reshape(len(true), -1)[:, 0]
    return {
        "counts": [],
        "columns": ["to find", "found"],
        "worst": [(texts[n], true[n], right[n]) for n in _worst(true - right)],
    }


def slices(study: Study, snapshot: Snapshot) -> list[dict[str, str]]:
    """Return each cell's mean score on the parts of the test split that the corpus marks."""
    cells = [cell for cell in snapshot.plan.cells if tested(snapshot, cell)]
    if not cells:
        return []
    labels = stored_predictions(study, snapshot, tested(snapshot, cells[0])[0])["label"]
    masks = _slice_masks(_test_table(study, len(labels)))
    if not masks:
        return []
    masks = {"all": np.ones(len(labels), bool), **masks}
    metric = METRICS[snapshot.plan.metric]
    rows = []
    for cell in cells:
        runs = [stored_predictions(study, snapshot, trial) for trial in tested(snapshot, cell)]
        row = {"cell": cell.title}
        for name, mask in masks.items():
            score = fmean(metric(run["label"][mask], run["prediction"][mask]) for run in runs)
            row[f"{name} ({mask.sum():,})"] = score_text(score)
        rows.append(row)
    return rows


def _slice_masks(table: pa.Table) -> dict[str, np.ndarray]:
    """Return, for each part of the test split that is not empty, which examples are in it."""
    masks = {name.removeprefix(SLICE): table[name].to_numpy() for name in table.column_names if name.startswith(SLICE)}
    return {name: mask for name, mask in masks.items() if mask.any()}
