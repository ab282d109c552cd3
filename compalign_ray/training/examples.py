"""A split's tokens as flat arrays, and the ways to cut them into the sequences that a model reads."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.models.parsers.candidates import Candidates
from compalign_ray.models.parsers.syntax import Syntax
from compalign_ray.models.trees.forest import Forest

RESERVED_WORDS = ("", ".")
"""Every vocabulary starts with these: the word that stands for an empty text, and the pair separator."""
BLANK, PERIOD = 0, 1
UNLABELLED = "unlabelled"
"""The split that only the consensus steps read. Its examples are single texts."""


class Structure(NamedTuple):
    """One kind of tree."""

    source: str
    branching: bool = False
    """A dependency tree as it is, not made binary."""
    categorised: bool = False

    def __str__(self) -> str:
        return f"trees {self.source}{' branching' * self.branching}{' categorised' * self.categorised}"


@dataclass(frozen=True)
class Examples:
    tokens: np.ndarray
    """(tokens,) vocabulary ids, text after text. A pair's second text follows its first."""
    lengths: np.ndarray
    """(examples, 1 or 2) each at least 1."""
    labels: np.ndarray
    """(examples,) classes, or scores."""
    roles: np.ndarray | None = None
    """(tokens,) where each stands among the two entities, in a task that has them."""
    forests: dict[Structure, Forest] = field(default_factory=dict)
    text_views: dict[str, np.ndarray] = field(default_factory=dict)
    """Each is (texts, width)."""
    syntax: Syntax | None = None
    candidates: Candidates | None = None

    @property
    def tagged(self) -> Syntax:
        if self.syntax is None:
            raise ValueError("A parser needs the sentences of a treebank.")
        return self.syntax

    @property
    def forest(self) -> Forest:
        (forest,) = self.forests.values()
        return forest

    @property
    def nbytes(self) -> int:
        trees = (array for forest in self.forests.values() for array in forest.arrays())
        parses = (array for part in (self.syntax, self.candidates) if part for array in vars(part).values())
        arrays = (self.tokens, self.lengths, self.labels, self.roles, *trees, *parses, *self.text_views.values())
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths).reshape(self.lengths.shape) - self.lengths


@dataclass(frozen=True)
class Items:
    """What a model classifies: whole texts, windows or pairs. An item is one or two spans of `tokens`."""

    tokens: np.ndarray
    starts: np.ndarray
    """(items, 1 or 2)"""
    lengths: np.ndarray
    owners: np.ndarray
    """(items,) the example that each item comes from, ascending."""

    @classmethod
    def whole(cls, examples: Examples) -> Self:
        return cls(examples.tokens, examples.starts, examples.lengths, np.arange(len(examples.labels)))

    @classmethod
    def windows(cls, examples: Examples, size: int, step: int) -> Self:
        """Sliding windows (Zhu, A.1). The last is aligned to the text's end, which the thesis dropped."""
        lengths = examples.lengths[:, 0]
        slack = np.maximum(lengths - size, 0)
        counts = -(-slack // step) + 1
        owners = np.repeat(np.arange(len(lengths)), counts)
        offsets = np.minimum(ranges(np.zeros_like(counts), counts) * step, slack[owners])
        starts = examples.starts[owners] + offsets[:, None]
        return cls(examples.tokens, starts, np.minimum(examples.lengths, size)[owners], owners)

    @classmethod
    def joined(cls, examples: Examples, size: int) -> Self:
        """Sentence 2, a period, sentence 1, cut to `size` (Zhu, §5.2.1). A closing period is not doubled."""
        (first, second), (first_length, second_length) = examples.starts.T, examples.lengths.T
        periods = (examples.tokens[second + second_length - 1] != PERIOD).astype(np.int64)
        source = np.append(examples.tokens, np.int32(PERIOD))
        starts = np.stack([second, np.full_like(first, len(source) - 1), first], axis=1)
        lengths = np.stack([second_length, periods, first_length], axis=1)
        tokens = source[ranges(starts.ravel(), lengths.ravel())]
        whole = Examples(tokens, lengths.sum(1, keepdims=True), examples.labels)
        return cls(tokens, whole.starts, np.minimum(whole.lengths, size), np.arange(len(first)))

    def take(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of some items, end to end, and the length of each span."""
        lengths = self.lengths[rows].ravel()
        return self.tokens[ranges(self.starts[rows].ravel(), lengths)], lengths
