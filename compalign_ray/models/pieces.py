"""Texts as an encoder's own tokenizer cuts them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from compalign_ray.arrays import members, ranges


@dataclass(frozen=True)
class Pieces:
    """The inputs of an encoder, for texts or pairs that lie end to end. All arrays are int32."""

    ids: np.ndarray
    type_ids: np.ndarray | None
    lengths: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, texts: np.ndarray) -> Self:
        places = ranges(self.starts[texts], self.lengths[texts])
        type_ids = None if self.type_ids is None else self.type_ids[places]
        return type(self)(self.ids[places], type_ids, self.lengths[texts])

    def padded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the ids, the type ids and the mask, each (texts, time)."""
        mask = np.arange(self.lengths.max()) < self.lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = self.ids
        type_ids = np.zeros(mask.shape, np.int64)
        if self.type_ids is not None:
            type_ids[mask] = self.type_ids
        return ids, type_ids, mask


@dataclass(frozen=True)
class TokenPieces(Pieces):
    """Sentences whose tokens are tagged. Each has one window or, if it is long, several, and `lengths` are theirs."""

    window_counts: np.ndarray
    """(sentences,), as is the next."""
    token_counts: np.ndarray
    token_windows: np.ndarray
    """(tokens,) the window, among its sentence's, in which each token is most central."""
    token_starts: np.ndarray
    """(tokens,) where each token's pieces start in that window, and next how many they are."""
    token_sizes: np.ndarray

    @property
    def windows(self) -> Pieces:
        return Pieces(self.ids, self.type_ids, self.lengths)

    def take(self, texts: np.ndarray) -> Self:
        counts = self.window_counts, self.token_counts
        windows, tokens = (members(sizes, texts) for sizes in counts)
        taken = self.windows.take(windows)
        places = (array[tokens] for array in (self.token_windows, self.token_starts, self.token_sizes))
        return type(self)(taken.ids, taken.type_ids, taken.lengths, *(sizes[texts] for sizes in counts), *places)
