"""Heads: a composer's root vectors become the task's outputs and its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss
from compalign_ray.models.batch import Batch
from compalign_ray.models.settings import Settings, number, or_none, setting, whole


@dataclass(frozen=True, kw_only=True)
class HeadSettings(Settings):
    dropout: float = setting(0.0, number(0, 0.95))
    head_hidden: int | None = setting(None, or_none(whole(1, 4096)), added=True)


class ClassHead(nn.Module):
    """The dense layer C, perhaps above a hidden one, over one text or over [u, v, |u − v|, u · v] of a siamese pair.

    For a `graded` likeness it is the head of Tai et al. (2015, §4.2): only [|u − v|, u · v], and a sigmoid.
    """

    def __init__(
        self, width: int, classes: int, settings: HeadSettings, *, siamese: bool, graded: bool = False
    ) -> None:
        super().__init__()
        self.siamese, self.graded = siamese, graded
        width *= (2 if graded else 4) if siamese else 1
        self.dropout = nn.Dropout(settings.dropout)
        self.hidden = nn.Sequential()
        if settings.head_hidden:
            self.hidden.extend([nn.Linear(width, settings.head_hidden), nn.Sigmoid() if graded else nn.ReLU()])
        self.dense = nn.Linear(settings.head_hidden or width, classes)

    def forward(self, roots: Tensor, text_vectors: Tensor | None = None) -> Tensor:
        if text_vectors is not None:
            # A joined pair has one root, and the vectors of both its texts.
            roots = torch.cat([roots, text_vectors.view(len(roots), -1)], dim=1)
        if self.siamese:
            u, v = roots[0::2], roots[1::2]
            roots = torch.cat([*([] if self.graded else [u, v]), (u - v).abs(), u * v], dim=1)
        return self.dense(self.hidden(self.dropout(roots)))


def class_loss(logits: Tensor, batch: Batch) -> Loss:
    return Loss(nn.functional.cross_entropy(logits, batch.labels, weight=batch.class_weights))
