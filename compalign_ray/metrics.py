"""Scores. Each is a function of a few sums over examples, so that a resample of the examples is only a reweighting."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from compalign_ray import bio

Terms = list[tuple[np.ndarray | int, np.ndarray | int]]
"""For each example, which sum it adds to, and what it adds."""


@dataclass(frozen=True)
class Metric:
    terms: Callable[[np.ndarray, np.ndarray], Terms]
    group: int
    """The sums come in groups of this many: one group for each class, or one in all."""
    of_sums: Callable[[np.ndarray], np.ndarray]
    """Gives the score from sums of the shape (groups, self.group, …)."""
    compares: Literal["classes", "scores", "counts", "tags", "spans"] = "classes"
    """What the stored labels and predictions of an example are."""

    @property
    def scores_tokens(self) -> bool:
        """Whether its examples are the tokens of sentences, which lie end to end and are resampled whole."""
        return self.compares in ("tags", "spans")

    def compared(self, labels: np.ndarray) -> str:
        """Return `compares`, or "sets" where each example has any number of classes, as a mask."""
        return "sets" if labels.ndim == 2 else self.compares

    def entries(self, labels: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the places and the values, each (terms, examples), and how many sums there are."""
        places, values = (
            np.stack([np.broadcast_to(term, len(labels)) for term in side])
            for side in zip(*self.terms(labels, predictions), strict=True)
        )
        return places, values.astype(float), (int(places.max()) // self.group + 1) * self.group

    def score(self, sums: np.ndarray) -> np.ndarray:
        """Return the score for sums of the shape (sums, …)."""
        return self.of_sums(sums.reshape(-1, self.group, *sums.shape[1:]))

    def __call__(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        places, values, count = self.entries(labels, predictions)
        return float(self.score(np.bincount(places.ravel(), values.ravel(), count)))


def scale_format(values: np.ndarray) -> str:
    """Return the format that tells apart numbers on the scale of `values`, however small or far from zero they are."""
    spread = float(np.ptp(values) or np.abs(values).max() or 1)
    last_digit = math.floor(math.log10(spread)) - 2
    if -6 <= last_digit <= 9:
        return f".{max(-last_digit, 0)}f"
    return f".{math.floor(math.log10(np.abs(values).max())) - last_digit}e"


def confusion(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    """Count the examples by true class (rows) and predicted class (columns)."""
    return np.bincount(labels * classes + predictions, minlength=classes**2).reshape(classes, classes)


def _f1_terms(labels: np.ndarray, predictions: np.ndarray, *, directed: bool = False) -> Terms:
    """For each class: its right predictions, its labels and its predictions.

    With `directed`, classes 2r − 1 and 2r are the two directions of relation r, and 0 is no relation.
    """
    true, guessed = ((side + 1) // 2 if directed else side for side in (labels, predictions))
    return [(3 * true, labels == predictions), (3 * true + 1, 1), (3 * guessed + 2, 1)]


def _set_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    """Give the terms of `_f1_terms` for examples that have any number of labels, as masks of (examples, classes)."""
    terms: Terms = []
    for offset, mask in enumerate((labels & predictions, labels, predictions)):
        # (examples, the most labels that one has), with each example's own classes first
        classes = np.argsort(~mask, axis=1, kind="stable")[:, : max(mask.sum(1).max(), 1)]
        terms += zip(3 * classes.T + offset, np.take_along_axis(mask, classes, 1).T, strict=True)
    return terms


def _class_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    return _set_terms(labels, predictions) if labels.ndim == 2 else _f1_terms(labels, predictions)


def _pooled_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    return list(enumerate([(labels & predictions).sum(1), labels.sum(1), predictions.sum(1)]))


def _accuracy_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    return [(0, labels == predictions), (1, 1)]


def _span_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    """A span counts at its first token, whose class is odd."""
    return list(enumerate([bio.right_spans(labels, predictions), labels % 2, predictions % 2]))


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[0, 0] / sums[0, 1]


def _pooled_f1(sums: np.ndarray) -> np.ndarray:
    return _mean_f1(sums, np.ones(1))


def _mean_f1(sums: np.ndarray, counted: np.ndarray) -> np.ndarray:
    f1 = 2 * sums[:, 0] / np.maximum(sums[:, 1] + sums[:, 2], 1)
    return f1.sum(0) / np.maximum(counted.sum(0), 1)


def _unit(values: np.ndarray) -> float:
    """Return a unit in which the values' range is 1, so that no score depends on the unit of the labels."""
    return float(np.ptp(values)) or 1.0


def _centred(values: np.ndarray) -> np.ndarray:
    """Equal values become exact zeros, which subtracting their rounded mean would not give."""
    shifted = (values.astype(float) - float(values[0])) / _unit(values)
    return shifted - shifted.mean()


def _pearson_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    x, y = map(_centred, (labels, predictions))
    return list(enumerate([1, x, y, x * x, y * y, x * y]))


def _pearson(sums: np.ndarray) -> np.ndarray:
    x, y, xx, yy, xy = sums[0, 1:] / sums[0, 0]
    return (xy - x * y) / np.sqrt(np.maximum((xx - x * x) * (yy - y * y), 1e-24))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[index]


def _r2_terms(labels: np.ndarray, predictions: np.ndarray) -> Terms:
    centred = _centred(labels)
    return list(enumerate([1, centred, centred**2, ((labels - predictions) / _unit(labels)) ** 2]))


def _r2(sums: np.ndarray) -> np.ndarray:
    mean, square, error = sums[0, 1:] / sums[0, 0]
    return 1 - error / np.maximum(square - mean**2, 1e-24)


METRICS = {
    "accuracy": Metric(_accuracy_terms, 2, _ratio),
    # Over the classes that occur among the labels or the predictions, as in scikit-learn.
    "macro-f1": Metric(_class_terms, 3, lambda sums: _mean_f1(sums, sums[:, 1] + sums[:, 2] > 0)),
    "micro-f1": Metric(_pooled_terms, 3, _pooled_f1),
    # SemEval-2010 task 8: over the relations among the labels, with direction counted and Other left out.
    "semeval-f1": Metric(partial(_f1_terms, directed=True), 3, lambda sums: _mean_f1(sums[1:], sums[1:, 1] > 0)),
    "pearson": Metric(_pearson_terms, 6, _pearson, "scores"),
    # A resample keeps the ranks that its examples have in the whole split.
    "spearman": Metric(lambda *sides: _pearson_terms(*map(_ranks, sides)), 6, _pearson, "scores"),
    # It ranks models as RMSE does, and higher is better.
    "r2": Metric(_r2_terms, 4, _r2, "scores"),
    # For each sentence: its words, and how many of them have the right head and relation.
    "las": Metric(lambda words, right: [(0, right), (1, words)], 2, _ratio, "counts"),
    # For each sentence: its true brackets; and how many the parser has right, and has in all.
    "bracket-f1": Metric(
        lambda true, found: [(0, found[:, 0]), (1, true), (2, found[:, 1])],
        3,
        _pooled_f1,
        "counts",
    ),
    "token-accuracy": Metric(_accuracy_terms, 2, _ratio, "tags"),
    # As in CoNLL: a span is right if its type and both its ends are.
    "span-f1": Metric(_span_terms, 3, _pooled_f1, "spans"),
}
