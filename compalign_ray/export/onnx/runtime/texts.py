"""The texts of some rows, with all that the networks of a model share, and the ways to cut them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from compalign_ray.arrays import like_lengths

PERIOD = -1
"""The place of the period that joins a pair. Words and token views each have one more row for it, at their end."""


@dataclass
class Texts:
    raw: list[str]
    """Each first text of a pair is followed by its second."""
    sides: int
    tokens: list[list[str]]
    """This is empty if no network reads tokens."""
    views: dict[str, np.ndarray] = field(default_factory=dict)
    """The frozen encoders' vectors, with a row for each text or for each of `words`."""

    @cached_property
    def words(self) -> list[str]:
        return [*chain.from_iterable(self.tokens), "."]

    @cached_property
    def places(self) -> list[np.ndarray]:
        """For each text, the places of its tokens in `words`."""
        return np.split(np.arange(len(self.words) - 1), np.cumsum([len(row) for row in self.tokens])[:-1])


@dataclass(frozen=True)
class Items:
    """What a network classifies: whole texts, windows or pairs."""

    spans: list[np.ndarray]
    """The places of each item's tokens. A siamese pair has two spans, one after the other."""
    owners: np.ndarray
    """The row that each item comes from, ascending."""

    def spans_of(self, items: np.ndarray) -> list[np.ndarray]:
        return [self.spans[number] for number in sides_of(items, len(self.spans) // len(self.owners))]

    def groups(self, places: int) -> list[np.ndarray]:
        """Group the items by length, so that little is padded."""
        lengths = np.array([len(span) for span in self.spans]).reshape(len(self.owners), -1)
        return like_lengths(lengths.max(1), places)


def sides_of(rows: np.ndarray, sides: int) -> np.ndarray:
    """Return the numbers of some rows' texts. A pair has two."""
    return (rows[:, None] * sides + np.arange(sides)).ravel()


def cut(texts: Texts, settings: dict[str, Any]) -> Items:
    """Cut the texts as a network's trial did."""
    rows = np.arange(len(texts.raw) // texts.sides)
    if length := settings["joined_length"]:
        spans = []
        for first, second in zip(texts.places[0::2], texts.places[1::2], strict=True):
            period = [] if texts.words[second[-1]] == "." else [PERIOD]
            spans.append(np.array([*second, *period, *first][:length]))
        return Items(spans, rows)
    if size := settings["window"]:
        windows = [_windows(places, size, settings["window_step"] or size) for places in texts.places]
        return Items(list(chain.from_iterable(windows)), np.repeat(rows, [len(own) for own in windows]))
    return Items(texts.places, rows)


def _windows(places: np.ndarray, size: int, step: int) -> list[np.ndarray]:
    """The last window is aligned to the text's end."""
    last = max(len(places) - size, 0)
    return [places[start : start + size] for start in (*range(0, last, step), last)]


def padded(rows: list[Any], dtype: type) -> np.ndarray:
    """Return the rows as a matrix of at least one column, with zeros after each row's end."""
    matrix: np.ndarray = np.zeros((len(rows), max(1, *map(len, rows))), dtype)
    for line, row in zip(matrix, rows, strict=True):
        line[: len(row)] = row
    return matrix


class Vocabulary:
    """A word that the model lacks is tried in lower case, and then has the id after the last word's."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._ids = {word: number for number, word in enumerate(words)}

    def ids(self, tokens: list[str]) -> np.ndarray:
        known = self._ids
        return np.array([known.get(token, known.get(token.lower(), len(self.words))) for token in tokens], np.int64)
