"""Sentences to tag, as flat arrays.

A frame is one sequence of tags over a sentence. A sentence has one frame or, in a task of roles, one for each
predicate. A row is one token in one frame. Rows lie frame after frame, and they are what is tagged and scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from compalign_ray.arrays import members, ranges
from compalign_ray.models.batch import Batch
from compalign_ray.models.taggers.spelling import spellings_of

NO_PREDICATE = -1
_EXACT_DISTANCES = 8
_DISTANCE_STEPS = np.array([*range(1, _EXACT_DISTANCES + 1), 11, 16, 24])
DISTANCES = 2 * len(_DISTANCE_STEPS) + 1
"""The number of bands into which the distances from a predicate fall. The middle one is the predicate itself."""


@dataclass(frozen=True)
class Frames:
    lengths: np.ndarray
    """(sentences,) the number of each one's tokens."""
    counts: np.ndarray
    """(sentences,) the number of each one's frames."""
    predicates: np.ndarray
    """(frames,) the predicate's position in its sentence, or NO_PREDICATE."""
    tags: np.ndarray
    """(rows,) the true classes. New sentences have zeros."""
    words: np.ndarray
    """(tokens,) each one's row in `spellings`."""
    spellings: np.ndarray
    """(words, traits)"""

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], predicates: Sequence[Sequence[int]] | None = None) -> Self:
        """Return the frames of untagged sentences. `predicates` has the positions of each sentence's."""
        if predicates is None:
            predicates = [[NO_PREDICATE]] * len(sentences)
        numbers: dict[str, int] = {}
        words = np.array([numbers.setdefault(word, len(numbers)) for word in chain(*sentences)], np.int32)
        lengths = np.array([*map(len, sentences)], np.int64)
        counts = np.array([*map(len, predicates)], np.int64)
        positions = np.array([*chain(*predicates)], np.int64)
        return cls(lengths, counts, positions, np.zeros(lengths @ counts, np.int32), words, spellings_of(numbers))

    def take(self, sentences: np.ndarray) -> Self:
        frames = members(self.counts, sentences)
        rows = members(self.counts * self.lengths, sentences)
        tokens = members(self.lengths, sentences)
        lengths, counts = self.lengths[sentences], self.counts[sentences]
        return type(self)(lengths, counts, self.predicates[frames], self.tags[rows], self.words[tokens], self.spellings)

    @cached_property
    def frame_lengths(self) -> np.ndarray:
        return self.lengths.repeat(self.counts)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(frames + 1,) the row at which each frame starts, and where the last one ends."""
        return np.append(0, np.cumsum(self.frame_lengths))

    @cached_property
    def row_sentences(self) -> np.ndarray:
        return np.arange(len(self.lengths)).repeat(self.counts * self.lengths)

    @cached_property
    def row_positions(self) -> np.ndarray:
        """(rows,) the position of each one's token in its sentence."""
        return ranges(np.zeros_like(self.frame_lengths), self.frame_lengths)

    @cached_property
    def row_tokens(self) -> np.ndarray:
        """(rows,) the place of each one's token among all the tokens."""
        return (np.cumsum(self.lengths) - self.lengths)[self.row_sentences] + self.row_positions

    @cached_property
    def offsets(self) -> np.ndarray:
        """(rows,) how far each stands after its predicate."""
        return self.row_positions - self.predicates.repeat(self.frame_lengths)

    @cached_property
    def predicate_rows(self) -> np.ndarray:
        """(rows,) the row of each one's predicate."""
        return np.arange(len(self.tags)) - self.offsets

    @cached_property
    def distances(self) -> np.ndarray:
        """(rows,) each one's band among the DISTANCES."""
        steps = np.searchsorted(_DISTANCE_STEPS, np.abs(self.offsets), side="right")
        return len(_DISTANCE_STEPS) + np.sign(self.offsets) * steps


@dataclass(frozen=True, eq=False, kw_only=True)
class TaggedBatch(Batch):
    """Its `texts` are the sentences, and its `labels` are the tags of the rows."""

    frames: Frames
