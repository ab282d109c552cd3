"""Heads: a composer's root vectors become the task's outputs and its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss
from compalign_ray.models.features import NoFeatures
from compalign_ray.models.padded_batch import AnyBatch
from compalign_ray.models.settings import Settings, number, or_none, setting, whole


@dataclass(frozen=True, kw_only=True)
class HeadSettings(Settings):
    dropout: float = setting(0.0, number(0, 0.95))
    head_hidden: int | None = setting(None, or_none(whole(1, 4096)), added=True)


class ClassHead(nn.Module):
    """The dense layer C, perhaps above a hidden one, over one text or over [u, v, |u − v|, u · v] of a siamese pair."""

    pair_features = 4
    activation: type[nn.Module] = nn.ReLU

    def __init__(self, width: int, classes: int, settings: HeadSettings, *, siamese: bool) -> None:
        super().__init__()
        self.siamese = siamese
        if siamese:
            width *= self.pair_features
        self.dropout = nn.Dropout(settings.dropout)
        self.hidden = nn.Sequential()
        if settings.head_hidden:
            self.hidden.extend([nn.Linear(width, settings.head_hidden), self.activation()])
        self.dense = nn.Linear(settings.head_hidden or width, classes)
        self.width = width
        self.feature_term: nn.Module = NoFeatures()

    def pair(self, u: Tensor, v: Tensor) -> list[Tensor]:
        return [u, v, (u - v).abs(), u * v]

    def forward(self, roots: Tensor, text_vectors: Tensor | None = None, features: Tensor | None = None) -> Tensor:
        if text_vectors is not None:
            # A joined pair has one root, and the vectors of both its texts.
            roots = torch.cat([roots, text_vectors.view(roots.shape[0], -1)], dim=1)
        if self.siamese:
            roots = torch.cat(self.pair(roots[0::2], roots[1::2]), dim=1)
        roots = self.dropout(roots)
        return self.feature_term(self.dense(self.hidden(roots)), roots, features)


class LikenessHead(ClassHead):
    """The head of Tai et al. (2015, §4.2) for how alike two texts are: only [|u − v|, u · v], and a sigmoid."""

    pair_features = 2
    activation = nn.Sigmoid

    def pair(self, u: Tensor, v: Tensor) -> list[Tensor]:
        return [(u - v).abs(), u * v]


class Rescaling(nn.Module):
    """A last, untrained step from a model's outputs to its answers. The task sets it, and checkpoints hold it."""

    scale: Tensor
    shift: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(outputs, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(outputs, dtype=torch.float64))

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale.to(outputs.device) + self.shift.to(outputs.device)


def class_loss(logits: Tensor, batch: AnyBatch) -> Loss:
    """Apply the task's own loss to a batch's logits."""
    return Loss(batch.loss(logits))
