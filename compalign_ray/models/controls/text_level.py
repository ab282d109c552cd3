"""A head alone, over vectors of whole texts: a frozen sentence encoder's, or paragraph vectors."""

import torch
from torch import Tensor

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.heads import ClassHead


class TextLevel(Model):
    def __init__(self, head: ClassHead) -> None:
        super().__init__()
        self.head = head

    def predict(self, batch: Batch) -> Tensor:
        return self.head(torch.empty(len(batch.texts.lengths), 0, device=batch.texts.device), batch.text_vectors)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self)]
