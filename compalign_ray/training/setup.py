"""From a trial's parameters and prepared arrays to a learner, with no store and no Ray."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.context import Context
from compalign_ray.models.fusion import Fusion
from compalign_ray.models.heads import Rescaling
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.noise_scales import with_scales_inside
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.models.views import (
    COMMON_NORM,
    FrozenView,
    LearnedView,
    TokenView,
    TunedView,
    View,
    Views,
    ViewSettings,
)
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.tasks.settings import PairSettings
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.convex import Convex, ConvexOnDev
from compalign_ray.training.crf_fitter import CrfFitter
from compalign_ray.training.distiller import Distiller
from compalign_ray.training.fine_tuner import FineTuner
from compalign_ray.training.lane import seed_generators
from compalign_ray.training.learner import Learner
from compalign_ray.training.trainer import Trainer

LEARNERS: dict[str, type[Learner]] = {
    "trainer": Trainer,
    "fine-tuner": FineTuner,
    "convex": Convex,
    "convex-on-dev": ConvexOnDev,
    "crf-fitter": CrfFitter,
    "distiller": Distiller,
}
"""The learners, by the name that an entry gives."""
Encoders = Mapping[str, Callable[[], nn.Module]]
"""For each view that a trial may fine-tune, a function that loads its encoder."""
NO_ENCODERS: Encoders = MappingProxyType({})


def build_model(
    params: Params,
    shape: Shape,
    matrices: Mapping[str, Tensor],
    train: Callable[[], Texts] | None = None,
    encoders: Encoders = NO_ENCODERS,
) -> Model:
    """Build a trial's model. Without `train`, it is ready only to have its weights loaded."""
    recipe = Recipe(params)
    kind = KINDS[shape.kind]
    settings = recipe.model_settings(ViewSettings) or ViewSettings()
    views = [_view(name, settings, shape, matrices) for name in recipe.frozen_views if name not in shape.text_widths]
    joined = shape.paired and recipe.pick(PairSettings).pairing == "joined"
    text_width = sum(shape.text_widths.get(name, 0) for name in recipe.frozen_views)
    context = Context(
        with_scales_inside(params, recipe.entry.parameters()),
        Views(views),
        shape.classes,
        shape.folded,
        train,
        siamese=shape.paired and not joined,
        head_class=kind.head,
        entities=kind.entities,
        text_width=2 * text_width if joined else text_width,
        inventory=shape.inventory,
        encoders=[encoders[name] for name in recipe.tuned_encoders],
        feature_width=shape.feature_width,
        text_parts=shape.text_parts,
        train_words=shape.train_words,
        tagging=kind.tagging or Tagging(),
    )
    model = recipe.entry.builds.get(kind.output, recipe.entry.build)(context)
    model.capturable &= all(part.capturable for part in model.modules() if isinstance(part, Fusion | InputNoise))
    if kind.rescaled:
        model.rescaling = Rescaling(shape.classes)
    return model


def _view(name: str, settings: ViewSettings, shape: Shape, matrices: Mapping[str, Tensor]) -> View:
    if name in shape.token_widths:
        return TokenView(name, shape.token_widths[name], normalize=settings.normalize)
    if name in shape.learned_widths:
        return LearnedView(shape.train_words, shape.learned_widths[name])
    scale = COMMON_NORM / shape.median_norms[name] if settings.normalize else 1.0
    if settings.tune_embeddings:
        return TunedView(matrices[name], scale, shape.train_words)
    return FrozenView(matrices[name], scale)


def build_learner(
    params: Params,
    seed: int,
    shape: Shape,
    splits: Mapping[str, Examples],
    matrices: Mapping[str, Tensor],
    device: torch.device,
    encoders: Encoders = NO_ENCODERS,
) -> Learner:
    seed_generators(seed, device)
    recipe = Recipe(params)
    task = KINDS[shape.kind].task(splits, shape, recipe, device)
    model = build_model(params, shape, matrices, task.train_texts, encoders).to(device)
    task.attach(model)
    return LEARNERS[recipe.entry.learner].of(model, task, recipe, seed)
