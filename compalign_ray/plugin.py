"""Add a model, a fusion or a noise of your own to the grid. See `examples/`, and docs/architecture.md."""

from collections.abc import Callable
from dataclasses import Field, dataclass, make_dataclass, replace
from typing import Any

from torch import Tensor, nn

from compalign_ray.models.base import Model
from compalign_ray.models.composers.padded import Padded
from compalign_ray.models.context import Context
from compalign_ray.models.entry import Entry
from compalign_ray.models.fusion import FusionSettings
from compalign_ray.models.heads import HeadSettings
from compalign_ray.models.input_noise import InputNoiseSettings
from compalign_ray.models.own.parts import OwnFusion, OwnNoise
from compalign_ray.models.settings import Settings, choice, flag, like, number, or_none, setting, whole
from compalign_ray.models.views import ViewSettings

__all__ = ["choice", "flag", "number", "or_none", "own_fusion", "own_model", "own_noise", "setting", "whole"]

_RESERVED = ("model", "views", "fusion", "consensus_rate", "normalize", "tune_embeddings", "epochs", "max_epochs")


@dataclass(frozen=True, kw_only=True)
class _InputSettings(Settings):
    input_dropout: float = setting(0.0, number(0, 0.95))


def own_model(module: Callable[..., nn.Module], /, *, revision: int = 1, **parameters: Any) -> Entry:
    """Make an ordinary module a model that a space can name as `file:variable`.

    The views and their fusion come before the module, and the task's head after it.

    Args:
        module: Called as `module(width, **parameters)`. Its `forward(vectors, mask)` takes the word vectors,
            (batch, time, width), and a mask, (batch, time), that is true at tokens and false at padding. It returns
            one vector for each text, (batch, features).
        revision: Part of each trial's id. Edits to the module's file are noticed without it, so raise it only when
            something else changes the model, such as a file that it reads.
        parameters: The default of each parameter that a space may set. A space's value must be of the default's type.
            For a narrower rule, give for example `setting(64, whole(1, 512))`.

    Returns:
        The model's entry, to be bound to the variable that the space names.

    Example:
        If this is the file `pooling.py`, a space names the model `pooling:entry`, and may search `features`.

        >>> from torch import nn
        >>> from compalign_ray.plugin import own_model, setting, whole
        >>> class MaxPooling(nn.Module):
        ...     def __init__(self, width, features):
        ...         super().__init__()
        ...         self.dense = nn.Linear(width, features)
        ...
        ...     def forward(self, vectors, mask):
        ...         return (self.dense(vectors).relu() * mask.unsqueeze(2)).amax(1)
        >>> entry = own_model(MaxPooling, features=setting(64, whole(1, 512)))
        >>> entry.parameters()["features"].default
        64
    """
    if taken := [name for name in parameters if name in _RESERVED]:
        raise ValueError(f"A space uses the name {taken[0]!r} itself. Give the parameter another name.")

    def build(context: Context) -> Model:
        values = {name: value for name, value in context.params.items() if name in parameters}
        # The module's `dropout` is not also the head's.
        others = {name: value for name, value in context.params.items() if name not in parameters}
        dropout = _InputSettings.pick(others).input_dropout
        return replace(context, params=others).classifier(lambda width: Padded(module(width, **values), width, dropout))

    groups = (ViewSettings, FusionSettings, InputNoiseSettings, _InputSettings, HeadSettings, _group_of(parameters))
    return Entry(build, groups, revision)


def own_fusion(module: Callable[..., nn.Module], /, *, revision: int = 1, **parameters: Any) -> OwnFusion:
    """Make an ordinary module a fusion that a space can name as `fusion: file:variable`.

    Args:
        module: Called as `module(widths, **parameters)`, with the list of the views' widths. Its `forward(views)` takes
            a list with a tensor for each view, (words, width), and returns one vector for each word, (words, features).
            The words are the distinct ones of a batch, in no order. Its weights are trained with the model's.
        revision: As for `own_model`.
        parameters: As for `own_model`. A space sets the parameter `size` as `fusion_size`.

    Returns:
        The fusion's entry, to be bound to the variable that the space names.

    Example:
        If this is the file `summing.py`, a space names the fusion `summing:entry`, and may search `fusion_size`.

        >>> from torch import nn
        >>> from compalign_ray.plugin import own_fusion
        >>> class ProjectedSum(nn.Module):
        ...     def __init__(self, widths, size):
        ...         super().__init__()
        ...         self.maps = nn.ModuleList(nn.Linear(width, size) for width in widths)
        ...
        ...     def forward(self, views):
        ...         return sum(project(view).tanh() for project, view in zip(self.maps, views))
        >>> entry = own_fusion(ProjectedSum, size=128)
        >>> entry.parameters()["fusion_size"].default
        128
    """
    return OwnFusion(module, _group_of(parameters), revision)


def own_noise(
    function: Callable[..., Tensor], /, *, revision: int = 1, capturable: bool = True, **parameters: Any
) -> OwnNoise:
    """Make a function a noise that a space can name as `input_noise: file:variable`.

    Args:
        function: Called in training only, as `function(vectors, **parameters)`. It returns the perturbed vectors, in
            the shape that they came in, (rows, width). It draws from torch's own generator, as `torch.rand_like` does,
            which the trial seeds.
        revision: As for `own_model`.
        capturable: Whether a GPU may replay the step as a graph. Give False if the Python must run at every step.
        parameters: As for `own_model`. A space sets the parameter `scale` as `input_noise_scale`.

    Returns:
        The noise's entry, to be bound to the variable that the space names.

    Example:
        If this is the file `jitter.py`, a space names the noise `jitter:entry`, and may search `input_noise_scale`.

        >>> import torch
        >>> from compalign_ray.plugin import own_noise
        >>> def jitter(vectors, scale):
        ...     return vectors * (1 + scale * torch.randn_like(vectors))
        >>> entry = own_noise(jitter, scale=0.5)
        >>> entry.parameters()["input_noise_scale"].default
        0.5
    """
    if isinstance(function, type | nn.Module):
        raise TypeError("A noise has no weights, so `own_noise` takes a function of the vectors and not a module.")
    return OwnNoise(function, _group_of(parameters), revision, capturable)


def _group_of(parameters: dict[str, Any]) -> type[Settings]:
    """Declare the parameters, each of which is given as its default or as a `setting`."""
    fields = [
        (name, Any, given if isinstance(given, Field) else setting(given, like(given)))
        for name, given in parameters.items()
    ]
    return make_dataclass("OwnSettings", fields, bases=(Settings,), frozen=True, kw_only=True)
