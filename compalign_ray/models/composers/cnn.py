"""Convolutions over neighbouring words, pooled by their maximum (Kim 2014)."""

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer, ComposerSettings
from compalign_ray.models.composers.pooling import max_by_text

SPANS = (2, 3, 4)
"""Each has `hidden` filters."""


class CNN(Composer):
    """A window ends at each token. Where it reaches back before the text, it reads zeros."""

    def __init__(self, width: int, settings: ComposerSettings) -> None:
        super().__init__()
        self.hidden = settings.hidden
        self.width = self.summary_width = len(SPANS) * self.hidden
        self.dropout = nn.Dropout(settings.input_dropout)
        self.filters = nn.ModuleList(nn.Linear(width, span * self.hidden, bias=False) for span in SPANS)
        self.bias = nn.Parameter(torch.zeros(self.width))

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        vectors = nn.functional.pad(self.dropout(vectors), (0, 0, 0, 1))
        places = np.arange(len(texts.index))[:, None]
        pooled = []
        for span, filters in zip(SPANS, self.filters, strict=True):
            # What each distinct word gives when it stands 0, 1, … places back: (words · span, hidden)
            shares = filters(vectors).view(-1, self.hidden)
            back = np.arange(span)
            inside = places - back >= texts.bounds[texts.owners][:, None]
            words = np.where(inside, texts.index[(places - back).clip(min=0)], len(vectors) - 1)
            windows = nn.functional.embedding_bag(texts.tensor(words * span + back), shares, mode="sum")
            pooled.append(max_by_text(windows, texts))
        root = (torch.cat(pooled, dim=1) + self.bias).relu()
        return Composed(root, root)
