"""Where the confirmed models go wrong on the test split."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray import bio
from compalign_ray.corpora.tracing import origins
from compalign_ray.metrics import METRICS, confusion, scale_format
from compalign_ray.report import tag_mistakes
from compalign_ray.report.numbers import score_text
from compalign_ray.report.runs import Tested
from compalign_ray.report.statistics import Runs
from compalign_ray.store.study import SLICE, TOKEN_COLUMNS

MAX_CLASSES = 20
"""A task with more classes gets no confusion matrix."""
MAX_ERRORS = 10
"""The most rows in a list of texts or of confused pairs."""
MAX_MISLABELS = 50
CONFIDENT = 0.5
"""The least mean probability that the runs give to another class, for a label to be in doubt."""

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Errors:
    """The tables of the page's part on errors. Those that do not suit the task are empty."""

    worst: Rows
    classes: Rows | None = None
    pairs: Rows | None = None
    mislabels: Rows | None = None
    matrix: dict[str, list[int]] | None = None


@dataclass(frozen=True)
class Kind:
    """How the report treats one kind of stored prediction."""

    shown: Callable[[np.ndarray, list[str]], Any]
    """Turns stored labels or predictions, and the classes, into a column that a person can read."""
    errors: Callable[[list[Tested], Rows, list[str]], Errors]
    """Finds the errors of the first cell, given all tested cells, the `shown_examples` and the classes."""


def token_columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return the columns that say which token each example is, if the examples are tokens."""
    return {name: table[name] for name in TOKEN_COLUMNS if name in table.column_names}


def shown_examples(table: pa.Table) -> Rows:
    """Return each test example's text and, if it is from a table, its file, its line and its id."""
    rows = pa.table({"text": table["text"], **token_columns(table), **origins(table)}).to_pylist()
    return [{name: "" if value is None else value for name, value in row.items()} for row in rows]


def _worst(badness: np.ndarray, most: int = MAX_ERRORS) -> list[int]:
    """Return the positions of the worst examples, among those that are wrong at all."""
    return [number for number in np.argsort(-badness, kind="stable")[:most] if badness[number] > 0]


def _matrix(labels: np.ndarray, predictions: np.ndarray, names: list[str]) -> dict[str, list[int]] | None:
    if len(names) > MAX_CLASSES:
        return None
    return dict(zip(names, confusion(labels, predictions, len(names)).tolist(), strict=True))


def per_class(right: np.ndarray, support: np.ndarray, predicted: np.ndarray, names: list[str]) -> Rows:
    """Return the scores of each class that occurs, from its three counts. The lowest F1 comes first."""
    f1 = 2 * right / np.maximum(support + predicted, 1)
    return [
        {
            "class": names[number],
            "precision": score_text(right[number] / predicted[number] if predicted[number] else None),
            "recall": score_text(right[number] / support[number] if support[number] else None),
            "F1": score_text(f1[number]),
            "support": int(support[number]),
        }
        for number in np.lexsort((-support, f1))
        if support[number] or predicted[number]
    ]


def _confused_pairs(best: Tested, confidence: np.ndarray, examples: Rows, names: list[str]) -> Rows:
    """Return the commonest confusions, each with the text on which the model was most confident."""
    labels = best.runs.labels
    wrong = [n for n in np.argsort(-confidence, kind="stable") if labels[n] != best.predictions[n]]
    pairs = [(labels[n], best.predictions[n]) for n in wrong]
    return [
        {
            "label": names[label],
            "prediction": names[prediction],
            "errors": f"{count} of {(labels == label).sum()}",
            **examples[wrong[pairs.index((label, prediction))]],
        }
        for (label, prediction), count in Counter(pairs).most_common(MAX_ERRORS)
    ]


def _likely_mislabels(cells: list[Tested], examples: Rows, names: list[str]) -> Rows:
    """Return the examples that every run gets wrong, and on whose class the runs confidently agree."""
    working = [result for result in cells if not result.collapsed]
    if sum(len(result.runs.predictions) for result in working) < 2:
        return []
    labels = working[0].runs.labels
    suggested = working[0].predictions
    predictions = np.concatenate([result.runs.predictions for result in working])
    confidences = np.concatenate([result.confidences for result in working])
    belief = (confidences * (predictions == suggested)).mean(0)
    doubted = (predictions != labels).all(0) & (belief >= CONFIDENT)
    return [
        {
            "example": n + 1,
            "label": names[labels[n]],
            "prediction": names[suggested[n]],
            "confidence": f"{belief[n]:.0%}",
            **examples[n],
        }
        for n in _worst(belief * doubted, MAX_MISLABELS)
    ]


def _class_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    best = cells[0]
    labels = best.runs.labels
    predictions = best.predictions
    confidence = np.asarray(best.confidences)[best.chosen]
    counts = (
        np.bincount(values, minlength=len(names)) for values in (labels[labels == predictions], labels, predictions)
    )
    right, support, predicted = counts
    worst = [
        {
            "label": names[labels[n]],
            "prediction": names[predictions[n]],
            "confidence": f"{confidence[n]:.0%}",
            **examples[n],
        }
        for n in _worst(confidence * (labels != predictions))
    ]
    return Errors(
        worst,
        classes=per_class(right, support, predicted, names),
        pairs=_confused_pairs(best, confidence, examples, names),
        mislabels=_likely_mislabels(cells, examples, names),
        matrix=_matrix(labels, predictions, names),
    )


def _listed(masks: np.ndarray, names: list[str]) -> list[str]:
    """Join each example's labels, as `predict` does."""
    return ["|".join(compress(names, mask)) for mask in masks]


def _set_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    labels = cells[0].runs.labels
    predictions = cells[0].predictions
    rows = _worst((labels != predictions).sum(1))
    missed = _listed((labels & ~predictions)[rows], names)
    added = _listed((predictions & ~labels)[rows], names)
    worst = [{"missed": missed[i], "added": added[i], **examples[n]} for i, n in enumerate(rows)]
    return Errors(worst, classes=per_class((labels & predictions).sum(0), labels.sum(0), predictions.sum(0), names))


def _score_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    """The matrix counts each score at the nearest step of its scale, if it has steps."""
    labels = cells[0].runs.labels
    predictions = np.nan_to_num(cells[0].predictions, nan=1)
    distance = np.abs(labels - predictions)
    digits = scale_format(labels)
    worst = [
        {
            "label": format(labels[n], digits),
            "prediction": format(predictions[n], digits),
            "distance": format(distance[n], digits),
            **examples[n],
        }
        for n in _worst(distance)
    ]
    if not names:
        return Errors(worst)
    return Errors(
        worst, matrix=_matrix(np.floor(labels - 0.5).astype(int), np.floor(predictions - 0.5).astype(int), names)
    )


def _right_parts(counts: np.ndarray, names: list[str]) -> np.ndarray:
    """A parser's label is the number of a sentence's arcs or brackets, and its prediction how many it found."""
    return counts.reshape(len(counts), -1)[:, 0]


def _parse_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    true = cells[0].runs.labels
    right = _right_parts(cells[0].predictions, names)
    return Errors([{"to find": true[n], "found": right[n], **examples[n]} for n in _worst(true - right)])


def _tag_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    labels = cells[0].runs.labels
    predictions = cells[0].predictions
    if labels.max() >= len(names):
        names = tag_mistakes.with_unknown(names)
    counts = (np.bincount(tags, minlength=len(names)) for tags in (labels[labels == predictions], labels, predictions))
    right, support, predicted = counts
    return Errors(
        tag_mistakes.worst_tagged(labels, predictions, examples, names, MAX_ERRORS),
        classes=per_class(right, support, predicted, names),
        matrix=_matrix(labels, predictions, names),
    )


def _span_errors(cells: list[Tested], examples: Rows, names: list[str]) -> Errors:
    labels = cells[0].runs.labels
    predictions = cells[0].predictions
    types = tag_mistakes.with_unknown(bio.type_names(names))
    beginnings = (
        labels[bio.right_spans(labels, predictions)],
        labels[labels % 2 == 1],
        predictions[predictions % 2 == 1],
    )
    right, support, predicted = (np.bincount((tags + 1) // 2, minlength=len(types)) for tags in beginnings)
    return Errors(
        tag_mistakes.worst_spanned(labels, predictions, examples, types, MAX_ERRORS),
        classes=per_class(right, support, predicted, types),
    )


KINDS = {
    "classes": Kind(lambda numbers, names: pa.array(names).take(numbers), _class_errors),
    "sets": Kind(_listed, _set_errors),
    "scores": Kind(lambda scores, names: scores, _score_errors),
    "counts": Kind(_right_parts, _parse_errors),
    "tags": Kind(tag_mistakes.shown_tags, _tag_errors),
    "spans": Kind(tag_mistakes.shown_spans, _span_errors),
}


def kind_of(runs: Runs) -> Kind:
    return KINDS[METRICS[runs.metric].compared(runs.labels)]


def slices(cells: list[Tested], table: pa.Table) -> Rows:
    """Return each cell's mean score on the parts of the test split that the corpus marks."""
    masks = {name.removeprefix(SLICE): table[name].to_numpy() for name in table.column_names if name.startswith(SLICE)}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    if not masks:
        return []
    masks = {"all": np.ones(len(table), bool), **masks}
    rows = []
    for result in cells:
        runs = result.runs
        row = {"cell": result.cell.title}
        for name, mask in masks.items():
            score = fmean(METRICS[runs.metric](runs.labels[mask], seed[mask]) for seed in runs.predictions)
            row[f"{name} ({mask.sum():,})"] = score_text(score)
        rows.append(row)
    return rows
