"""All the trees of a batch at once, from the leaves up: one step for each height, and no recursion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.transfer import DeviceCache
from compalign_ray.models.trees.forest import NONE, Forest


@dataclass(frozen=True)
class Levels:
    """A batch's nodes, numbered by height. The first `sizes[0]` are the leaves, and the rest are inner nodes."""

    sizes: list[int]
    """The number of nodes at each height."""
    tokens: np.ndarray
    """(nodes,) each one's token in the batch, or NONE for a phrase."""
    categories: np.ndarray
    """(nodes,)"""
    children: np.ndarray
    """Every node but the roots: by parent, and then from left to right."""
    parents: np.ndarray
    """Of each of `children`."""
    read: np.ndarray
    """The nodes that the head reads."""
    cache: DeviceCache = field(default_factory=DeviceCache, repr=False)
    """That of the batch's texts, if the trees went to a GPU with them."""

    @classmethod
    def of(cls, forest: Forest, read: np.ndarray | None = None) -> Self:
        """`read` numbers nodes through the whole forest. Without it, each text's top is read."""
        order = np.argsort(forest.heights, kind="stable")
        number, above, places = np.empty_like(order), forest.above, forest.places
        number[order] = np.arange(len(order))
        below = np.flatnonzero(above != NONE)
        below = below[np.lexsort((forest.firsts[below], number[above[below]]))]
        tokens = np.where(places < forest.lengths[forest.owners], forest.offsets - forest.firsts + places, NONE)
        return cls(
            sizes=np.bincount(forest.heights).tolist(),
            tokens=tokens[order],
            categories=forest.categories[order].astype(np.int64),
            children=number[below],
            parents=number[above[below]],
            read=number[forest.starts + forest.tops if read is None else read],
        )

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays that go to a GPU with the batch."""
        return [self.tokens, self.categories, self.children, self._parents_by_height, self.read]

    @cached_property
    def _broods(self) -> np.ndarray:
        """How many children the nodes of each height above the leaves have."""
        return np.diff(np.searchsorted(self.parents, np.cumsum(self.sizes)))

    @cached_property
    def _parents_by_height(self) -> np.ndarray:
        """`parents`, each numbered within its height."""
        return self.parents - np.repeat(np.cumsum(self.sizes)[:-1], self._broods)

    def binary(self, leaves: Tensor, combine: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Every node's state, (nodes, width), from those of the leaves.

        For each height, `combine` takes the children's states, (parents, 2, width), and that height's rows of
        each of `inputs`, (inner nodes, …). It returns the parents' states.
        """
        return self.branching(leaves, lambda states, _, *rows: combine(states.unflatten(0, (-1, 2)), *rows), *inputs)

    def branching(self, leaves: Tensor, combine: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """As `binary`, but `combine` takes (children, width), and then each child's parent within that height."""
        broods = self._broods
        children, parents = (
            self.cache.tensor(array, leaves.device).split(broods.tolist()) if len(broods) else ()
            for array in (self.children, self._parents_by_height)
        )
        parts = [tensor.split(self.sizes[1:]) for tensor in inputs] if len(broods) else []
        table, states = _Table(leaves.new_empty(sum(self.sizes), leaves.shape[1])), leaves
        for wanted, owners, *rows in zip(children, parents, *parts, strict=True):
            states = combine(_Exchange.apply(states, table, wanted), owners, *rows)
        return _Exchange.apply(states, table, None)


@dataclass
class _Table:
    """The states so far. In the backward pass, their gradients."""

    rows: Tensor
    filled: int = 0


class _Exchange(torch.autograd.Function):
    """Put one height's states in the table, and take the rows that the next needs, or at the end all of them.

    Each exchange feeds the next, so autograd visits them from the top down, and they can share one table of
    gradients. Indexing a growing tensor would make a gradient of full size at every height.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, table: _Table, wanted: Tensor | None) -> Tensor:
        ctx.table, ctx.wanted, ctx.written = table, wanted, slice(table.filled, table.filled + len(states))
        table.rows[ctx.written], table.filled = states, ctx.written.stop
        if wanted is not None:
            return table.rows.index_select(0, wanted)
        rows, table.rows = table.rows, states.new_empty(0)
        return rows

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        if ctx.wanted is None:
            ctx.table.rows = grads[0].clone(memory_format=torch.contiguous_format)
        else:
            ctx.table.rows.index_add_(0, ctx.wanted, grads[0])
        return ctx.table.rows[ctx.written], None, None
