"""A tree for each of many texts, as flat arrays."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from compalign_ray.arrays import ranges

NONE = -1
"""The parent of a root, and the label of a node that has none."""
WORD_CLASSES = ("other", "noun", "verb", "adjective", "adverb", "preposition", "determiner", "conjunction")
CATEGORIES = 2 * len(WORD_CLASSES)
"""A node's category is the class of its head word, and whether it is that word or a phrase."""


@dataclass(frozen=True)
class Forest:
    """In the tree of a text of n tokens, nodes 0 to n − 1 are those tokens, and any further ones are phrases.

    A dependency tree has no further nodes. Node numbers count from the start of their own tree.
    """

    lengths: np.ndarray
    """(texts,) tokens."""
    counts: np.ndarray
    """(texts,) nodes."""
    tops: np.ndarray
    """(texts,) the node that stands for the text: its root, unless the task is about a part of it."""
    parents: np.ndarray
    """(nodes,), as are all that follow."""
    heights: np.ndarray
    firsts: np.ndarray
    """The first token under the node."""
    sizes: np.ndarray
    """How many tokens are under it."""
    labels: np.ndarray
    categories: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, counts: np.ndarray, parents: np.ndarray) -> Self:
        blank = np.zeros(len(parents), np.int32)
        lengths, counts, parents = (np.asarray(array, np.int32) for array in (lengths, counts, parents))
        bare = cls(lengths, counts, lengths, parents, blank, blank, blank, np.full_like(blank, NONE), blank)
        forest = replace(bare, heights=_heights(bare.above), tops=bare.places[parents == NONE])
        firsts = forest.over_tokens(np.minimum, ranges(np.zeros_like(lengths), lengths), 2**30)
        return replace(forest, firsts=firsts, sizes=forest.over_tokens(np.add, np.ones(lengths.sum()), 0))

    @cached_property
    def starts(self) -> np.ndarray:
        """(texts,) where each tree's nodes start."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> np.ndarray:
        """(nodes,) the text of each."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def places(self) -> np.ndarray:
        """(nodes,) each one's number in its own tree."""
        return ranges(np.zeros_like(self.counts), self.counts).astype(np.int32)

    @property
    def above(self) -> np.ndarray:
        """`parents`, numbered through the whole forest."""
        return np.where(self.parents == NONE, NONE, self.parents + self.starts[self.owners])

    @property
    def offsets(self) -> np.ndarray:
        """(nodes,) each one's first token, numbered through all the texts."""
        return (np.cumsum(self.lengths) - self.lengths)[self.owners] + self.firsts

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def over_tokens(self, operation: np.ufunc, values: np.ndarray, start: int) -> np.ndarray:
        """For each node, `operation` over the `values`, (tokens,), of all the tokens under it."""
        result, above = np.full(len(self.parents), start, np.int32), self.above
        result[ranges(self.starts, self.lengths)] = values
        children = np.flatnonzero(above != NONE)
        children = children[np.argsort(self.heights[children], kind="stable")]
        for level in np.split(children, np.flatnonzero(np.diff(self.heights[children])) + 1):
            operation.at(result, above[level], result[level])
        return result

    def take(self, texts: np.ndarray) -> Self:
        nodes = ranges(self.starts[texts], self.counts[texts])
        by_text, by_node = self.arrays()[:3], self.arrays()[3:]
        return type(self)(*(array[texts] for array in by_text), *(array[nodes] for array in by_node))

    def topped_at(self, wanted: np.ndarray) -> Self:
        """Let each text stand for the smallest subtree that holds all its `wanted` tokens, (tokens,)."""
        held = self.over_tokens(np.add, wanted, 0)
        best = np.lexsort((np.where(held > 0, self.heights, -self.heights), -held, self.owners))[self.starts]
        return replace(self, tops=self.places[best])

    def labelled_like(self, other: Self) -> Self:
        """Give each node the label that the same run of tokens has in `other`, where it is a node there."""
        room = int(self.lengths.max()) + 1
        keys, known = (forest.offsets * room + forest.sizes for forest in (self, other))
        order = np.argsort(known)
        match = order[np.searchsorted(known, keys, sorter=order).clip(max=len(known) - 1)]
        lasts = self.over_tokens(np.maximum, ranges(np.zeros_like(self.lengths), self.lengths), 0)
        same = (known[match] == keys) & (lasts - self.firsts + 1 == self.sizes)
        return replace(self, labels=np.where(same, other.labels[match], NONE).astype(np.int32))


def _heights(above: np.ndarray) -> np.ndarray:
    """Peel off the nodes whose children are all gone, a level at a time."""
    heights = np.zeros(len(above), np.int32)
    waiting = np.bincount(above[above != NONE], minlength=len(above))
    level, height = np.flatnonzero(waiting == 0), 0
    while len(level):
        heights[level] = height
        parents, children = np.unique(above[level][above[level] != NONE], return_counts=True)
        waiting[parents] -= children
        level, height = parents[waiting[parents] == 0], height + 1
    return heights
