"""Which trial parameters exist, and which of them a model on a task declares."""

from collections.abc import Iterable
from dataclasses import dataclass

from compalign_ray.models.catalogue import find_model
from compalign_ray.models.settings import Parameter, Settings, choice, setting
from compalign_ray.training.classification import BatchSettings, PairSettings, WindowSettings
from compalign_ray.training.trainer import TrainerSettings


@dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    preprocess: str = setting("plain", choice("plain", "thesis", "lemma"))


def _merged(groups: Iterable[type[Settings]]) -> dict[str, Parameter]:
    return {name: parameter for group in groups for name, parameter in group.parameters().items()}


def declared(model: str, *, paired: bool) -> dict[str, Parameter]:
    """Every parameter of a trial but `model` and `views`."""
    cutting = PairSettings if paired else WindowSettings
    return _merged([TextSettings, cutting, BatchSettings, TrainerSettings, *find_model(model).settings])


def known(models: Iterable[str]) -> dict[str, Parameter]:
    """Every parameter that any of `models` declares on any task."""
    return {
        name: parameter
        for model in models
        for paired in (False, True)
        for name, parameter in declared(model, paired=paired).items()
    }
