"""Convolutions over neighbouring words, pooled by their maximum (Kim 2014)."""

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer, ComposerSettings
from compalign_ray.models.composers.pooling import masked_max, max_by_text
from compalign_ray.models.padded_batch import PaddedTexts

SPANS = (2, 3, 4)
"""Each has `hidden` filters."""


class CNN(Composer):
    """A window ends at each token. Where it reaches back before the text, it reads zeros."""

    capturable = True

    def __init__(self, width: int, settings: ComposerSettings) -> None:
        super().__init__()
        self.hidden = settings.hidden
        self.width = self.summary_width = len(SPANS) * self.hidden
        self.dropout = nn.Dropout(settings.input_dropout)
        self.filters = nn.ModuleList(nn.Linear(width, span * self.hidden, bias=False) for span in SPANS)
        self.bias = nn.Parameter(torch.zeros(self.width))

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        vectors = nn.functional.pad(self.dropout(vectors), (0, 0, 0, 1))
        back = torch.arange(max(SPANS), device=vectors.device)
        # The place and the word of the token that stands 0, 1, … places before each: (tokens, longest span)
        places = texts.tensor(texts.places).unsqueeze(1) - back
        starts = texts.tensor(texts.bounds).index_select(0, texts.tensor(texts.owners)).unsqueeze(1)
        words = texts.tensor(texts.index).take(places.clamp(min=0)).masked_fill_(places < starts, len(vectors) - 1)
        pooled = []
        for span, filters in zip(SPANS, self.filters, strict=True):
            # What each distinct word gives when it stands 0, 1, … places back: (words · span, hidden)
            shares = filters(vectors).view(-1, self.hidden)
            windows = nn.functional.embedding_bag(words[:, :span] * span + back[:span], shares, mode="sum")
            pooled.append(max_by_text(windows, texts))
        return self._activated(pooled)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        vectors = self.dropout(vectors)
        time = texts.index.shape[1]
        pooled = []
        for filters in self.filters:
            windows, *earlier = (texts.tokens(shares) for shares in filters(vectors).split(self.hidden, dim=1))
            for back, shares in enumerate(earlier, start=1):
                windows = windows + nn.functional.pad(shares, (0, 0, back, 0))[:, :time]
            pooled.append(masked_max(windows, texts.mask))
        return self._activated(pooled)

    def _activated(self, pooled: list[Tensor]) -> Composed:
        root = (torch.cat(pooled, dim=1) + self.bias).relu()
        return Composed(root, root)
