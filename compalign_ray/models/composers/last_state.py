"""The lecture's sequence baseline: an LSTM from left to right, read at its last word."""

import torch
from torch import Tensor

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer, StackSettings
from compalign_ray.models.composers.lstm import LSTM
from compalign_ray.models.padded_batch import PaddedTexts


class LastState(Composer):
    capturable = True

    def __init__(self, width: int, settings: StackSettings) -> None:
        super().__init__()
        self.lstm = LSTM(width, settings, directions=1)
        self.width = self.summary_width = self.lstm.width

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        last = torch.cat([part.final[:, : self.width] for part in self.lstm(vectors, texts)])
        return Composed(last, last)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        _, final = self.lstm.padded(vectors, texts)
        return Composed(final[:, : self.width], final[:, : self.width])
