"""The tags and the true trees of many sentences, as flat arrays."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.models.batch import Batch
from compalign_ray.models.parsers.candidates import Candidates

UNKNOWN_TAG = 0


@dataclass(frozen=True)
class Syntax:
    """A dependency treebank has heads and relations, and any other brackets. New text has only tags."""

    tags: np.ndarray
    """(tokens,), as are the next three."""
    heads: np.ndarray
    """Within the sentence, or NONE."""
    relations: np.ndarray
    """NONE for one that the training trees lack."""
    counted: np.ndarray
    """False for punctuation that the score of brackets ignores."""
    brackets: np.ndarray
    """(brackets, 4): sentence, start, end and category. By sentence, and then in the order in which they open."""

    def take(self, sentences: np.ndarray, tokens: np.ndarray) -> Self:
        first, after = np.searchsorted(self.brackets[:, 0], [sentences, sentences + 1])
        brackets = self.brackets[ranges(first, after - first)]
        brackets[:, 0] = np.repeat(np.arange(len(sentences)), after - first)
        return type(self)(self.tags[tokens], self.heads[tokens], self.relations[tokens], self.counted[tokens], brackets)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sentences(Batch):
    """A model's `predict` reads only the words, the tags and the candidates."""

    syntax: Syntax
    candidates: Candidates | None = None
    moves: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    """For training a transition parser: see `arc_standard.oracle`."""


def chains_of(brackets: np.ndarray) -> dict[tuple[int, int, int], tuple[int, ...]]:
    """By sentence, start and end: the categories of the brackets around just those tokens, outermost first."""
    chains: dict[tuple[int, int, int], tuple[int, ...]] = {}
    for sentence, start, end, category in brackets.tolist():
        chains[sentence, start, end] = (*chains.get((sentence, start, end), ()), category)
    return chains
