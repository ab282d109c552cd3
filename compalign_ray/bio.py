"""Spans as tags in the BIO scheme. Class 0 is O, class 2k − 1 begins a span of type k, and class 2k goes on with it.

No sentence starts inside a span, so the tags of many sentences can lie end to end.
"""

from collections.abc import Iterable, Sequence

import numpy as np

OUTSIDE = 0
OUTSIDE_TAG = "O"


def span_classes(tags: Iterable[str]) -> list[str]:
    """Return the classes that some tags call for, in the order of their numbers.

    Example:
        >>> span_classes(["O", "B-place", "B-name", "I-name"])
        ['O', 'B-name', 'I-name', 'B-place', 'I-place']
    """
    types = sorted({tag[2:] for tag in set(tags) - {OUTSIDE_TAG}})
    return [OUTSIDE_TAG, *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def type_names(classes: Sequence[str]) -> list[str]:
    """Return the name of each type of span, by its number. Type 0 stands for no span."""
    return [OUTSIDE_TAG, *(tag[2:] for tag in classes[1::2])]


def is_inside(numbers: np.ndarray) -> np.ndarray:
    """Mark the classes that go on with a span."""
    return (numbers != OUTSIDE) & (numbers % 2 == 0)


def spans_of(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start, the stop and the type of each span of a valid sequence.

    Example:
        >>> [array.tolist() for array in spans_of(np.array([1, 2, 1, 0, 3, 4]))]
        [[0, 2, 4], [2, 3, 6], [1, 1, 2]]
    """
    edges = np.append(np.flatnonzero(~is_inside(numbers)), len(numbers))
    begins = numbers[edges[:-1]] != OUTSIDE
    starts = edges[:-1][begins]
    return starts, edges[1:][begins], (numbers[starts] + 1) // 2


def span_stops(numbers: np.ndarray) -> np.ndarray:
    """Return, for each token, the stop of the span that begins at it, or 0 if none does."""
    starts, stops, _ = spans_of(numbers)
    by_token = np.zeros(len(numbers), np.int64)
    by_token[starts] = stops
    return by_token


def right_spans(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Mark the tokens at which both sequences begin a span of the same type and the same length."""
    stops = span_stops(labels)
    return (stops > 0) & (stops == span_stops(predictions)) & (labels == predictions)


def allowed_moves(classes: int) -> np.ndarray:
    """Say which class may follow which. The further last row is a sentence's start, and the last column its end."""
    numbers = np.arange(classes + 1)
    inside = np.append(is_inside(numbers[:-1]), False)
    return ~inside | (numbers[:, None] == numbers) | (numbers[:, None] == numbers - 1)
