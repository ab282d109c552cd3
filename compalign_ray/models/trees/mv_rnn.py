"""Version 3 of the lecture: each word and phrase is a vector and a matrix (Socher et al. 2012)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.settings import flag, setting, whole
from compalign_ray.models.trees.base import TreeComposer, at_leaves
from compalign_ray.models.trees.levels import Levels
from compalign_ray.models.trees.start import StartSettings, composition
from compalign_ray.models.views import LearnedView

FACTOR_SCALE = 0.1
"""Keeps a word's matrix near the identity at first."""


@dataclass(frozen=True, kw_only=True)
class MatrixSettings(StartSettings):
    rank: int = setting(3, whole(1, 256))
    own_matrices: bool = setting(False, flag, added=True)


class MVRNN(TreeComposer):
    """A word's matrix is I + U V + diag(s), of low rank.

    The paper stores U, V and s for each word. Here they are a linear map of its vector, so that a word which
    training never saw has a matrix too. With `own_matrices`, each training word also stores its own change to them.
    """

    def __init__(self, width: int, settings: MatrixSettings, train_words: int) -> None:
        super().__init__(settings)
        size, self.rank = self.width, settings.rank
        self.leaf, self.factors = nn.Linear(width, size), nn.Linear(width, (2 * self.rank + 1) * size)
        self.W = composition(size, settings)
        self.W_M = nn.Parameter(0.5 * torch.eye(size).repeat(1, 2))
        self.changes = LearnedView(train_words, self.factors.out_features) if settings.own_matrices else None
        if self.changes:
            nn.init.zeros_(self.changes.weight)

    def states(self, vectors: Tensor, texts: Texts, trees: Levels) -> Tensor:
        factors = FACTOR_SCALE * self.factors(vectors)
        if self.changes:
            factors = factors + self.changes(texts.word_ids)
        # (words, r, d), (words, r, d), (words, 1, d)
        u, v, s = factors.unflatten(1, (-1, self.width)).split([*[self.rank] * 2, 1], 1)
        matrices = u.mT @ v + torch.diag_embed(1 + s[:, 0])
        words = torch.cat([self.leaf(vectors).tanh(), matrices.flatten(1)], dim=1)
        return trees.binary(at_leaves(words, texts, trees), self.combine)

    def combine(self, children: Tensor) -> Tensor:
        """p = tanh(W [B a; A b] + bias) and P = W_M [A; B]"""
        # (parents, 2, 1, d) and (parents, 2, d, d)
        vectors, matrices = children.unflatten(2, (-1, self.width)).split([1, self.width], dim=2)
        changed = (matrices * vectors.flip(1)).sum(3).flip(1)
        return torch.cat([self.W(changed.flatten(1)).tanh(), (self.W_M @ matrices.flatten(1, 2)).flatten(1)], dim=1)
