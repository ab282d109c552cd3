"""Where the confirmed models go wrong on the test split."""

import io
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.metrics import METRICS, confusion
from compalign_ray.report.findings import stored_predictions, tested
from compalign_ray.report.formats import score_text
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import SLICE, TEST_TEXTS, Study

MAX_CLASSES, MAX_ERRORS = 20, 10
"""How many of each are shown."""


def _test_table(study: Study) -> pa.Table:
    stored = study.files.read(TEST_TEXTS)
    return pq.read_table(io.BytesIO(stored)) if stored else pa.table({"text": []})


def errors(study: Study, snapshot: Snapshot) -> dict[str, Any] | None:
    """Of the first confirm seed of the best cell on dev. Scores are counted at the nearest step of their scale."""
    cell = next((cell for cell in snapshot.ranked_cells() if tested(snapshot, cell)), None)
    if cell is None:
        return None
    arrays, names = stored_predictions(study, snapshot, tested(snapshot, cell)[0]), snapshot.plan.labels
    labels, predictions = arrays["label"], np.nan_to_num(arrays["prediction"], nan=1)
    texts = _test_table(study)["text"].to_pylist() or [""] * len(labels)
    if snapshot.plan.metric in ("las", "bracket-f1"):
        return {"cell": cell.name, "counts": [], **_worst_parses(texts, labels, predictions)}
    if graded := snapshot.plan.metric == "pearson":
        badness = np.abs(labels - predictions)
        classes = [np.floor(scores - 0.5).astype(int) for scores in (labels, predictions)]
    else:
        badness = np.nan_to_num(arrays["probabilities"][np.arange(len(labels)), predictions]) * (labels != predictions)
        classes = [labels, predictions]

    def row(number: int) -> tuple[str, ...]:
        if graded:
            return texts[number], *(f"{values[number]:.2f}" for values in (labels, predictions, badness))
        return texts[number], names[labels[number]], names[predictions[number]], f"{badness[number]:.0%}"

    counts = confusion(classes[0], classes[1], len(names))
    shown = np.sort(np.argsort(-counts.sum(1), kind="stable")[:MAX_CLASSES])
    return {
        "cell": cell.name,
        "names": [names[i] for i in shown],
        "counts": counts[np.ix_(shown, shown)].tolist(),
        "columns": ["label", "prediction", "distance" if graded else "sureness"],
        "worst": [row(number) for number in np.argsort(-badness, kind="stable")[:MAX_ERRORS] if badness[number]],
    }


def _worst_parses(texts: list[str], true: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    right = counts.reshape(len(true), -1)[:, 0]
    worst = np.argsort(right - true, kind="stable")[:MAX_ERRORS]
    return {
        "columns": ["to find", "found"],
        "worst": [(texts[number], true[number], right[number]) for number in worst if right[number] < true[number]],
    }


def slices(study: Study, snapshot: Snapshot) -> list[dict[str, str]]:
    """Each cell's mean score on the parts of the test split that the corpus marks."""
    table, metric, rows = _test_table(study), METRICS[snapshot.plan.metric], []
    masks = {name.removeprefix(SLICE): table[name].to_numpy() for name in table.column_names if name.startswith(SLICE)}
    for cell in snapshot.plan.cells if any(mask.any() for mask in masks.values()) else ():
        if runs := [stored_predictions(study, snapshot, trial) for trial in tested(snapshot, cell)]:
            scores = {
                f"{name} ({mask.sum():,})": fmean(metric(run["label"][mask], run["prediction"][mask]) for run in runs)
                for name, mask in {"all": np.ones(len(table), bool), **masks}.items()
                if mask.any()
            }
            rows.append({"cell": cell.name, **{name: score_text(score) for name, score in scores.items()}})
    return rows
