"""From a trial's parameters and prepared arrays to a trainer, with no store and no Ray."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.identity import view_names
from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.catalogue import find_model
from compalign_ray.models.entry import Context
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.models.settings import Params
from compalign_ray.models.views import COMMON_NORM, FrozenView, LearnedView, TunedView, View, Views, ViewSettings
from compalign_ray.training.classification import Classification
from compalign_ray.training.examples import UNLABELLED, Examples, Structure
from compalign_ray.training.parsing import Bracketing, DependencyParsing
from compalign_ray.training.relatedness import Relatedness
from compalign_ray.training.trainer import Trainer, TrainerSettings

_PARSING: dict[str, type[DependencyParsing | Bracketing]] = {"las": DependencyParsing, "bracket-f1": Bracketing}


@dataclass(frozen=True)
class Shape:
    """All that a model needs to know of prepared data, but for the arrays."""

    classes: int
    metric: str
    train_words: int
    median_norms: dict[str, float]
    """Of each frozen view of words."""
    learned_widths: dict[str, int]
    folded: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """See `Context`."""
    text_widths: dict[str, int] = field(default_factory=dict)
    """Of each text-level view."""
    paired: bool = False
    entities: bool = False
    inventory: Inventory = field(default_factory=Inventory)

    @classmethod
    def load(cls, stored: dict[str, Any], folded: np.ndarray) -> Self:
        return cls(**{**stored, "folded": folded, "inventory": Inventory(**stored.get("inventory", {}))})

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "folded"}

    @property
    def graded(self) -> bool:
        return self.metric == "pearson"


def reads_unlabelled(params: Params) -> bool:
    return "consensus_rate" in params


def structure_of(params: Params) -> Structure | None:
    """The trees that a trial reads. Without trees of its own, it finds the labelled phrases in the given ones."""
    if "trees" not in params:
        return Structure("given") if params.get("phrases") else None
    needs = find_model(params["model"]).trees
    return Structure(params["trees"], needs == "any" and params["trees"] == "dependency", needs == "categorised")


def build_model(
    params: Params, shape: Shape, matrices: Mapping[str, Tensor], train: Callable[[], Texts] | None = None
) -> Model:
    settings, names = ViewSettings.pick(params), view_names(params)

    def view(name: str) -> View:
        if name in shape.learned_widths:
            return LearnedView(shape.train_words, shape.learned_widths[name])
        scale = COMMON_NORM / shape.median_norms[name] if settings.normalize else 1.0
        if settings.tune_embeddings:
            return TunedView(matrices[name], scale, shape.train_words)
        return FrozenView(matrices[name], scale)

    pairing = params.get("pairing", "siamese" if shape.paired else None)
    context = Context(
        params,
        Views([view(name) for name in names if name not in shape.text_widths]),
        shape.classes,
        shape.folded,
        train,
        siamese=pairing == "siamese",
        graded=shape.graded,
        entities=shape.entities,
        text_width=sum(shape.text_widths.get(name, 0) for name in names) * (2 if pairing == "joined" else 1),
        inventory=shape.inventory,
    )
    return find_model(params["model"]).build(context)


def build_classification(
    params: Params, shape: Shape, splits: Mapping[str, Examples], device: torch.device
) -> Classification:
    structure, names = structure_of(params), view_names(params)
    own = {
        split: replace(
            examples,
            forests={key: forest for key, forest in examples.forests.items() if key == structure},
            text_views={name: examples.text_views[name] for name in names if name in examples.text_views},
        )
        for split, examples in splits.items()
    }
    return (Relatedness if shape.graded else Classification)(own, shape.classes, shape.metric, params, device)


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
    if parsing := _PARSING.get(shape.metric):
        task: Classification | DependencyParsing | Bracketing = parsing(splits, shape.inventory, params, device)
    else:
        task = build_classification(params, shape, splits, device)
    model = build_model(params, shape, matrices, lambda: Texts.of(*task.items["train"].take(slice(None)), device))
    model.to(device)
    return Trainer(model, task, TrainerSettings.pick(params), seed)
