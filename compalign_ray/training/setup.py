"""From a trial's parameters and prepared arrays to a trainer, with no store and no Ray."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.catalogue import Context, find_model
from compalign_ray.models.settings import Params
from compalign_ray.models.views import COMMON_NORM, FrozenView, LearnedView, View, Views, ViewSettings
from compalign_ray.training.classification import Classification
from compalign_ray.training.examples import Examples
from compalign_ray.training.trainer import Trainer, TrainerSettings


@dataclass(frozen=True)
class Shape:
    """All that a model needs to know of prepared data, but for the arrays."""

    classes: int
    metric: str
    train_words: int
    median_norms: dict[str, float]
    """Of each frozen view."""
    learned_widths: dict[str, int]


def view_names(params: Params) -> list[str]:
    return params["views"].split("+")


def build_model(params: Params, shape: Shape, matrices: Mapping[str, Tensor]) -> Model:
    def view(name: str) -> View:
        if name in shape.learned_widths:
            return LearnedView(shape.train_words, shape.learned_widths[name])
        scale = COMMON_NORM / shape.median_norms[name] if ViewSettings.pick(params).normalize else 1.0
        return FrozenView(matrices[name], scale)

    views = Views([view(name) for name in view_names(params)])
    return find_model(params["model"]).build(Context(params, views, shape.classes))


def build_trainer(
    params: Params,
    seed: int,
    shape: Shape,
    splits: Mapping[str, Examples],
    matrices: Mapping[str, Tensor],
    device: torch.device,
) -> Trainer:
    torch.manual_seed(seed)
    model = build_model(params, shape, matrices).to(device)
    task = Classification(splits, shape.classes, shape.metric, params, device)
    return Trainer(model, task, TrainerSettings.pick(params), seed)
