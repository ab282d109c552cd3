"""For each kind of task, the way from a network's outputs to probabilities and answers, and to an answer's text."""

from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

Decided = tuple[np.ndarray, np.ndarray]
"""The probabilities and the answer of each row."""


class Kind(NamedTuple):
    decide: Callable[[np.ndarray, np.ndarray, dict[str, Any]], Decided]
    """Takes the outputs of the items, the row of each item, and the network's settings."""
    show: Callable[[Any, list[str]], str]


def _label(outputs: np.ndarray, owners: np.ndarray, settings: dict[str, Any]) -> Decided:
    """A row's probabilities are the mean over its windows."""
    powers = np.exp(outputs - outputs.max(1, keepdims=True))
    by_item = powers / powers.sum(1, keepdims=True)
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    probabilities = np.add.reduceat(by_item, firsts) / np.bincount(owners)[:, None]
    votes = probabilities / 2  # less than one vote, so that it only breaks ties
    if settings.get("vote") == "majority":
        np.add.at(votes, (owners, by_item.argmax(1)), 1)
    return probabilities, votes.argmax(1)


def _steps(outputs: np.ndarray, owners: np.ndarray, settings: dict[str, Any]) -> Decided:
    probabilities = _label(outputs, owners, settings)[0]
    return probabilities, probabilities @ np.arange(1, probabilities.shape[1] + 1)


def _labels(outputs: np.ndarray, _owners: np.ndarray, _settings: dict[str, Any]) -> Decided:
    probabilities = np.exp(-np.logaddexp(0, -outputs))
    return probabilities, outputs >= 0


def _number(outputs: np.ndarray, _owners: np.ndarray, _settings: dict[str, Any]) -> Decided:
    return outputs, outputs[:, 0]


KINDS = {
    "label": Kind(_label, lambda answer, labels: labels[answer]),
    "score": Kind(_steps, lambda answer, _: f"{answer:.3f}"),
    "multi-label": Kind(_labels, lambda answer, labels: "|".join(compress(labels, answer))),
    "regression": Kind(_number, lambda answer, _: repr(float(answer))),
}
