"""Any composer, for a task about two entities that are marked in the text."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.composers.pooling import masked_sum
from compalign_ray.models.padded_batch import PaddedTexts
from compalign_ray.models.roles import FIRST, OUTSIDE, ROLES, SECOND

ROLE_SIZE = 4.0
"""Half a view's norm, so that the role is heard beside hundreds of other inputs."""


class WithEntities(Composer):
    """Each word's vector also says its role. The result also holds the mean word vector of each entity."""

    def __init__(self, width: int, composer: Callable[[int], Composer], dropout: float) -> None:
        super().__init__()
        self.composer, self.dropout = composer(width + len(ROLES)), nn.Dropout(dropout)
        self.entities = nn.Linear(2 * width, self.composer.width)
        self.width, self.summary_width = 2 * self.composer.width, self.composer.summary_width
        self.capturable = self.composer.capturable

    def mark(self, vectors: Tensor, texts: Texts) -> tuple[Tensor, Texts]:
        """A word in another role is another distinct word."""
        marking = texts.marking
        words, roles, *_ = texts.send(*marking)
        flags = ROLE_SIZE * nn.functional.one_hot(roles, len(ROLES)).to(vectors.dtype)
        marked = torch.cat([vectors.index_select(0, words), flags], dim=1)
        return marked, texts.reindexed(texts.words[marking.words], marking.tokens)

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        composed = self.composer(*self.mark(vectors, texts))
        marking = texts.marking
        means = [
            nn.functional.embedding_bag(texts.tensor(words), vectors, texts.tensor(starts))
            for words, starts in ((marking.first, marking.first_starts), (marking.second, marking.second_starts))
        ]
        return self._with_means(composed, means)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        roles = torch.full_like(texts.index, OUTSIDE) if texts.roles is None else texts.roles
        # Every word in every role: (words · roles, width + roles)
        flags = ROLE_SIZE * torch.eye(len(ROLES), dtype=vectors.dtype, device=vectors.device)
        marked = torch.cat(
            [vectors.unsqueeze(1).expand(-1, len(ROLES), -1), flags.expand(vectors.shape[0], -1, -1)], dim=2
        ).flatten(0, 1)
        composed = self.composer.padded(marked, texts.reindexed(texts.index * len(ROLES) + roles))
        tokens = texts.tokens(vectors)
        masks = [texts.mask & (roles == role) for role in (FIRST, SECOND)]
        means = [masked_sum(tokens, mask) / mask.sum(1, keepdim=True).clamp(min=1) for mask in masks]
        return self._with_means(composed, means)

    def _with_means(self, composed: Composed, means: list[Tensor]) -> Composed:
        entities = self.entities(self.dropout(torch.cat(means, dim=1))).tanh()
        return Composed(torch.cat([composed.root, entities], dim=1), composed.summary)
