"""A pretrained encoder that is trained with the task's head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.arrays import like_lengths
from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.pieces import Pieces

PADDED_PLACES = {"cpu": 512, "cuda": 32_768}
"""A batch goes through an encoder in groups of like length, each padded to at most this many places."""


class FineTuned(Model):
    """Each encoder maps padded pieces to one vector for each example. The head reads those side by side."""

    def __init__(self, encoders: Sequence[nn.Module], head: ClassHead, noise: InputNoise) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.head = head
        self.noise = noise

    def predict(self, batch: Batch) -> Tensor:
        pairs = zip(self.encoders, batch.pieces, strict=True)
        return self.head(torch.cat([self._encode(encoder, pieces, batch.texts) for encoder, pieces in pairs], dim=1))

    def phases(self) -> list[Phase]:
        return [classifier_phase(self, self.noise)]

    def _encode(self, encoder: Any, pieces: Pieces, texts: Texts) -> Tensor:
        groups = like_lengths(pieces.lengths, PADDED_PLACES[texts.device.type])
        roots = torch.cat([self._encode_group(encoder, pieces.take(group), texts) for group in groups])
        return roots.index_select(0, texts.tensor(np.argsort(np.concatenate(groups))))

    def _encode_group(self, encoder: Any, pieces: Pieces, texts: Texts) -> Tensor:
        ids, type_ids, mask = pieces.padded()
        real = texts.tensor(np.flatnonzero(mask))

        def perturb(embeddings: Tensor) -> Tensor:
            # (examples · time, width)
            flat = embeddings.flatten(0, 1)
            return flat.index_copy(0, real, self.noise.on_rows(flat[real], mask.nonzero()[0])).view_as(embeddings)

        return encoder(texts.tensor(ids), texts.tensor(type_ids), texts.tensor(mask), perturb)
