"""Any composer, for a task about two entities that are marked in the text."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer

OUTSIDE, FIRST, BETWEEN, SECOND = ROLES = range(4)
"""Where a token stands among the entities."""
ROLE_SIZE = 4.0
"""Half a view's norm, so that the role is heard beside hundreds of other inputs."""


class WithEntities(Composer):
    """Each word's vector also says its role. The result also holds the mean word vector of each entity."""

    def __init__(self, width: int, composer: Callable[[int], Composer], dropout: float) -> None:
        super().__init__()
        self.composer, self.dropout = composer(width + len(ROLES)), nn.Dropout(dropout)
        self.entities = nn.Linear(2 * width, self.composer.width)
        self.width, self.summary_width = 2 * self.composer.width, self.composer.summary_width

    def mark(self, vectors: Tensor, texts: Texts) -> tuple[Tensor, Texts]:
        """A word in another role is another distinct word."""
        roles = OUTSIDE if texts.roles is None else texts.roles
        distinct, index = np.unique(texts.index * len(ROLES) + roles, return_inverse=True)
        words, kinds = np.divmod(distinct, len(ROLES))
        flags = ROLE_SIZE * nn.functional.one_hot(texts.tensor(kinds), len(ROLES)).to(vectors.dtype)
        marked = torch.cat([vectors.index_select(0, texts.tensor(words)), flags], dim=1)
        return marked, replace(texts, words=texts.words[words], index=index)

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        composed, means = self.composer(*self.mark(vectors, texts)), []
        for role in (FIRST, SECOND):
            tokens = np.flatnonzero(texts.roles == role) if texts.roles is not None else np.zeros(0, np.int64)
            starts = texts.tensor(np.searchsorted(tokens, texts.bounds[:-1]))
            means.append(nn.functional.embedding_bag(texts.tensor(texts.index[tokens]), vectors, starts))
        entities = self.entities(self.dropout(torch.cat(means, dim=1))).tanh()
        return Composed(torch.cat([composed.root, entities], dim=1), composed.summary)
