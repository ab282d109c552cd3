"""A bidirectional LSTM whose states are pooled by their maximum (Conneau et al. 2017)."""

import torch
from torch import Tensor

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer, StackSettings
from compalign_ray.models.composers.lstm import LSTM
from compalign_ray.models.composers.pooling import masked_max, max_by_text
from compalign_ray.models.padded_batch import PaddedTexts


class BiLSTMMax(Composer):
    capturable = True

    def __init__(self, width: int, settings: StackSettings) -> None:
        super().__init__()
        self.lstm = LSTM(width, settings)
        self.width = self.summary_width = self.lstm.width

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        pooled = torch.cat([max_by_text(part.every, part.texts) for part in self.lstm(vectors, texts)])
        return Composed(pooled, pooled)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        every, _ = self.lstm.padded(vectors, texts)
        pooled = masked_max(every, texts.mask)
        return Composed(pooled, pooled)
