"""From a trial's parameters and prepared arrays to a trainer, with no store and no Ray."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.catalogue import find_model
from compalign_ray.models.entry import Context
from compalign_ray.models.settings import Params
from compalign_ray.models.views import COMMON_NORM, FrozenView, LearnedView, View, Views, ViewSettings
from compalign_ray.training.classification import Classification
from compalign_ray.training.examples import UNLABELLED, Examples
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
    folded: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """See `Context`."""


def view_names(params: Params) -> list[str]:
    return params["views"].split("+") if "views" in params else []


def reads_unlabelled(params: Params) -> bool:
    return "consensus_rate" in params


def build_model(
    params: Params, shape: Shape, matrices: Mapping[str, Tensor], train: Callable[[], Texts] | None = None
) -> Model:
    def view(name: str) -> View:
        if name in shape.learned_widths:
            return LearnedView(shape.train_words, shape.learned_widths[name])
        scale = COMMON_NORM / shape.median_norms[name] if ViewSettings.pick(params).normalize else 1.0
        return FrozenView(matrices[name], scale)

    views = Views([view(name) for name in view_names(params)])
    return find_model(params["model"]).build(Context(params, views, shape.classes, shape.folded, train))


def build_trainer(
    params: Params,
    seed: int,
    shape: Shape,
    splits: Mapping[str, Examples],
    matrices: Mapping[str, Tensor],
    device: torch.device,
) -> Trainer:
    torch.manual_seed(seed)
    splits = {name: split for name, split in splits.items() if name != UNLABELLED or reads_unlabelled(params)}
    task = Classification(splits, shape.classes, shape.metric, params, device)
    model = build_model(params, shape, matrices, lambda: Texts.of(*task.items["train"].take(slice(None)), device))
    model.to(device)
    return Trainer(model, task, TrainerSettings.pick(params), seed)
