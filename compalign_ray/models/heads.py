"""Heads: a composer's root vectors become the task's outputs and its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss
from compalign_ray.models.batch import Batch
from compalign_ray.models.settings import Settings, number, setting


@dataclass(frozen=True, kw_only=True)
class HeadSettings(Settings):
    dropout: float = setting(0.0, number(0, 0.95))


class ClassHead(nn.Module):
    """The dense layer C, over one text or over [u, v, |u − v|, u · v] of a siamese pair."""

    def __init__(self, width: int, classes: int, settings: HeadSettings, *, siamese: bool) -> None:
        super().__init__()
        self.siamese = siamese
        self.dropout = nn.Dropout(settings.dropout)
        self.dense = nn.Linear(4 * width if siamese else width, classes)

    def forward(self, roots: Tensor) -> Tensor:
        if self.siamese:
            u, v = roots[0::2], roots[1::2]
            roots = torch.cat([u, v, (u - v).abs(), u * v], dim=1)
        return self.dense(self.dropout(roots))


def class_loss(logits: Tensor, batch: Batch) -> Loss:
    return Loss(nn.functional.cross_entropy(logits, batch.labels, weight=batch.class_weights))
