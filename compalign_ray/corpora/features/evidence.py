"""Measure how much one column says about another, on rows that the estimate has not seen."""

from collections.abc import Sequence

import numpy as np

_PRIOR_ROWS = (0.03, 0.3, 3.0, 30.0, 300.0)
"""A value's outcomes are smoothed toward those of all rows, with the weight of so many rows. The best one counts."""


def numbered(values: Sequence[object] | np.ndarray) -> np.ndarray:
    """Give each distinct value a number, from 0."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def binned(numbers: np.ndarray, bins: int) -> np.ndarray:
    """Number some bins of about equal size. NaN has one of its own, and so has a very common value."""
    edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, bins + 1)[1:-1], method="nearest"))
    is_common = np.array([np.mean(numbers == edge) >= 1 / bins for edge in edges], bool)
    places = np.searchsorted(edges, numbers) + np.searchsorted(edges[is_common], numbers, side="right")
    return np.where(np.isnan(numbers), 2 * bins, places)


def explained_share(values: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the share of the outcomes' log loss that knowing each row's value removes. Both are numbered from 0.

    Each row is predicted from the other rows with its value, so an id explains nothing.

    Example:
        >>> outcomes = np.arange(100) % 2
        >>> round(explained_share(outcomes, outcomes), 2), explained_share(np.arange(100), outcomes)
        (1.0, 0.0)
    """
    _, pairs, pair_counts = np.unique(values * (outcomes.max() + 1) + outcomes, return_inverse=True, return_counts=True)
    alike = pair_counts[pairs] - 1
    others = np.bincount(values)[values] - 1
    prior = np.bincount(outcomes)[outcomes] / len(outcomes)
    before = -np.log(prior).mean()
    after = min(-np.log((alike + rows * prior) / (others + rows)).mean() for rows in _PRIOR_ROWS)
    return max(round(float(1 - after / before), 9), 0.0) + 0.0 if before > 0 else 0.0
