"""Classification scores, from confusion matrices of shape (…, true class, predicted class)."""

from collections.abc import Callable

import numpy as np


def confusion(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + predictions, minlength=classes**2).reshape(classes, classes)


def accuracy(counts: np.ndarray) -> np.ndarray:
    return np.trace(counts, axis1=-2, axis2=-1) / counts.sum((-2, -1))


def mean_f1(hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From each class's right predictions, and its labels plus its predictions, as (…, classes)."""
    return (2 * hits / np.maximum(sizes, 1)).sum(-1) / (sizes > 0).sum(-1)


def macro_f1(counts: np.ndarray) -> np.ndarray:
    """The mean F1 of the classes that occur among the labels or the predictions, as in scikit-learn."""
    return mean_f1(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1) + counts.sum(-2))


METRICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"accuracy": accuracy, "macro-f1": macro_f1}
