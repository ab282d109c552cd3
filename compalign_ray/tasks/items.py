"""The ways to cut a split's examples into the sequences that a model reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compalign_ray.arrays import NO_ROW, ranges
from compalign_ray.tasks.tokens import PERIOD, Tokens

INSERTED = NO_ROW
"""The place of the period that joins a pair, which is no token of the split."""


@dataclass(frozen=True)
class Items:
    """What a model classifies: whole texts, windows or pairs. An item is one or two spans of tokens."""

    starts: np.ndarray
    """(items, 1 or 2)"""
    lengths: np.ndarray
    owners: np.ndarray
    """(items,) the example that each item comes from, ascending."""
    order: np.ndarray | None = None
    """If the spans run over the split's tokens in another order, this holds their places in that order."""

    @classmethod
    def of(
        cls, examples: Tokens, *, pairing: str, joined_length: int, window: int | None, window_step: int | None
    ) -> Self:
        """Cut examples as a trial's parameters of these names say."""
        if pairing == "joined" and examples.lengths.shape[1] == 2:
            return cls.joined(examples, joined_length)
        return cls.windows(examples, window, window_step or window) if window else cls.whole(examples)

    @classmethod
    def whole(cls, examples: Tokens) -> Self:
        return cls(examples.starts, examples.lengths, np.arange(len(examples.lengths)))

    @classmethod
    def windows(cls, examples: Tokens, size: int, step: int) -> Self:
        """Cut sliding windows (Zhu, A.1). The last is aligned to the text's end, which the thesis dropped."""
        lengths = examples.lengths[:, 0]
        slack = np.maximum(lengths - size, 0)
        counts = -(-slack // step) + 1
        owners = np.repeat(np.arange(len(lengths)), counts)
        offsets = np.minimum(ranges(np.zeros_like(counts), counts) * step, slack[owners])
        starts = examples.starts[owners] + offsets[:, None]
        return cls(starts, np.minimum(examples.lengths, size)[owners], owners)

    @classmethod
    def joined(cls, examples: Tokens, size: int) -> Self:
        """Join sentence 2, a period and sentence 1, cut to `size` (Zhu, §5.2.1). A closing period is not doubled."""
        first, second = examples.starts.T
        first_length, second_length = examples.lengths.T
        periods = (examples.tokens[second + second_length - 1] != PERIOD).astype(np.int64)
        starts = np.stack([second, np.full_like(first, INSERTED), first], axis=1)
        lengths = np.stack([second_length, periods, first_length], axis=1)
        totals = lengths.sum(1, keepdims=True)
        order = ranges(starts.ravel(), lengths.ravel())
        return cls(np.cumsum(totals, 0) - totals, np.minimum(totals, size), np.arange(len(first)), order)

    def take(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the places in the split of some items' tokens, end to end, and the length of each span."""
        lengths = self.lengths[rows].ravel()
        places = ranges(self.starts[rows].ravel(), lengths)
        return places if self.order is None else self.order[places], lengths


def tokens_at(examples: Tokens, places: np.ndarray) -> np.ndarray:
    return np.where(places == INSERTED, PERIOD, examples.tokens[places])
