"""Version 5 of the lecture: the TreeLSTM over binary trees (Tai et al. 2015, §3.2). A state is [h, c]."""

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import ComposerSettings
from compalign_ray.models.trees.base import TreeComposer, at_leaves
from compalign_ray.models.trees.levels import Levels


def new_state(gates: Tensor, kept: Tensor | float = 0.0) -> Tensor:
    """c = σ(i) tanh(u) + kept and h = σ(o) tanh(c), from [i, o, u]."""
    i, o, u = gates.chunk(3, dim=1)
    c = i.sigmoid() * u.tanh() + kept
    return torch.cat([o.sigmoid() * c.tanh(), c], dim=1)


class TreeLSTM(TreeComposer):
    def __init__(self, width: int, settings: ComposerSettings) -> None:
        super().__init__(settings)
        self.W, self.U = nn.Linear(width, 3 * self.width), nn.Linear(2 * self.width, 5 * self.width)

    def states(self, vectors: Tensor, texts: Texts, trees: Levels) -> Tensor:
        return trees.binary(at_leaves(new_state(self.W(vectors)), texts, trees), self.combine)

    def _gates(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """[i, o, u], and a forget gate for each child, (parents, 2, d). All of them see both children."""
        gates, f = self.U(h.flatten(1)).split([3 * self.width, 2 * self.width], dim=1)
        return gates, f.sigmoid().view_as(h)

    def combine(self, children: Tensor) -> Tensor:
        h, c = children.chunk(2, dim=2)
        gates, f = self._gates(h)
        return new_state(gates, (f * c).sum(1))

    def forget_gates(self, vectors: Tensor, texts: Texts, trees: Levels) -> Tensor:
        h, children = self.states(vectors, texts, trees)[:, : self.width], texts.tensor(trees.children)
        f = self._gates(h[children].view(-1, 2, self.width))[1]
        return h.new_full((len(h),), torch.nan).index_copy(0, children, f.mean(2).flatten())
