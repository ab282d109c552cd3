"""A head alone, over vectors of whole texts: a frozen sentence encoder's, or paragraph vectors."""

from typing import cast

import torch
from torch import Tensor

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.padded_batch import AnyBatch


class TextLevel(Model):
    def __init__(self, head: ClassHead, noise: InputNoise) -> None:
        super().__init__()
        self.head = head
        self.noise = noise

    def predict(self, batch: AnyBatch) -> Tensor:
        vectors = cast(Tensor, batch.text_vectors)
        vectors = self.noise.on_rows(vectors, torch.arange(vectors.shape[0], device=vectors.device))
        return self.head(vectors, features=batch.features)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self, self.noise)]
