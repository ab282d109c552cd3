"""The k best trees of many sentences. A subtree that several of them share is stored, and composed, once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.models.trees.forest import NONE
from compalign_ray.models.trees.levels import Levels

LEFT, RIGHT, START, END, CHAIN, PAIR, HEIGHT = COLUMNS = range(7)
"""Of a node. A word's children are NONE, and PAIR numbers the two children's categories."""


@dataclass(frozen=True)
class Candidates:
    """A sentence's nodes are numbered from 0, children first, and tree by tree from the likeliest."""

    nodes: np.ndarray
    """(nodes, COLUMNS)"""
    roots: np.ndarray
    """(sentences, k). A sentence with fewer trees repeats its last."""
    log_p: np.ndarray
    """(sentences, k)"""

    @property
    def counts(self) -> np.ndarray:
        return self.roots[:, -1].astype(np.int64) + 1

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.roots)), self.counts)

    def take(self, sentences: np.ndarray, k: int) -> Self:
        roots = self.roots[sentences, :k].astype(np.int64)
        nodes = self.nodes[ranges(self.starts[sentences], roots[:, -1] + 1)]
        return type(self)(nodes.astype(np.int64), roots, self.log_p[sentences, :k])

    def levels(self, bounds: np.ndarray) -> tuple[Levels, np.ndarray]:
        """With PAIR as each node's category, and the roots as what is read; and the nodes in that order."""
        order = np.argsort(self.nodes[:, HEIGHT], kind="stable")
        number, nodes, owners = np.argsort(order), self.nodes[order], self.owners[order]
        inner = np.flatnonzero(nodes[:, HEIGHT])
        levels = Levels(
            sizes=np.bincount(nodes[:, HEIGHT]).tolist(),
            tokens=np.where(nodes[:, HEIGHT], NONE, nodes[:, START] + bounds[owners]),
            categories=nodes[:, PAIR],
            children=number[nodes[inner][:, [LEFT, RIGHT]] + self.starts[owners[inner], None]].ravel(),
            parents=np.repeat(inner, 2),
            read=number[self.roots + self.starts[:, None]].ravel(),
        )
        return levels, order

    def spans(self, choices: np.ndarray) -> np.ndarray:
        """(nodes, 4): sentence, start, end and chain, for one tree of each sentence."""
        owners, rows = np.arange(len(choices)), []
        level, starts = self.roots[owners, choices], self.starts
        while len(level):
            nodes = self.nodes[level + starts[owners]]
            rows.append(np.column_stack([owners, nodes[:, [START, END, CHAIN]]]))
            inner = nodes[:, HEIGHT] > 0
            level, owners = nodes[inner][:, [LEFT, RIGHT]].ravel(), np.repeat(owners[inner], 2)
        return np.concatenate(rows)
