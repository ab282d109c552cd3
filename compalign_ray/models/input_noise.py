"""Noise on a network's input vectors in training: random, or adversarial (Miyato et al. 2017)."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.errors import suggest
from compalign_ray.models.base import Loss
from compalign_ray.models.fusion.noise import FAMILIES, refuse_searched_scale
from compalign_ray.models.own.importing import built_in, is_own
from compalign_ray.models.own.parts import OwnNoise
from compalign_ray.models.own.probing import described
from compalign_ray.models.padded_batch import AnyTexts, PaddedTexts
from compalign_ray.models.settings import Params, Settings, number, setting

ADVERSARIAL = "adversarial"
DEFAULT_SCALE = 0.3


def check_input_noise(value: Any) -> dict[str, Any] | None:
    """Accept `none`, a kind, {kind, scale}, or the name of a user's own noise."""
    given = dict(value) if isinstance(value, Mapping) else {"kind": value}
    if is_own(given.get("kind")):
        return _check_own(given)
    if strays := given.keys() - {"kind", "scale"}:
        raise ValueError(f"Input noise has no key {min(strays)!r}. {suggest(min(strays), ['kind', 'scale'])}")
    if "kind" not in given:
        raise ValueError("Name its kind, as in {kind: gumbel, scale: 0.3}.")
    refuse_searched_scale(given, "input_noise_scale")
    kind = built_in(given["kind"], [*FAMILIES, ADVERSARIAL, "none"])
    if kind != "none":
        return {"kind": kind, "scale": number(1e-6, 100)(given.get("scale", DEFAULT_SCALE))}
    if "scale" in given:
        raise ValueError("The kind none takes no scale.")
    return None


def _check_own(given: dict[str, Any]) -> dict[str, Any]:
    if keys := [key for key in given if key != "kind"]:
        raise ValueError(f"Name your noise alone here, and give `{keys[0]}` as the parameter `input_noise_{keys[0]}`.")
    OwnNoise.find(given["kind"])
    return given


@dataclass(frozen=True, kw_only=True)
class InputNoiseSettings(Settings):
    input_noise: dict[str, Any] | None = setting(None, check_input_noise, added=True)


def _places(mask: Tensor) -> Tensor:
    """Number the places of a mask, row after row."""
    return torch.arange(mask.numel(), device=mask.device).view_as(mask)


class InputNoise(nn.Module):
    """Adds nothing. It has no weights, and nor have its subclasses."""

    capturable: bool = True
    """Whether a GPU may replay it as part of a graph."""

    def forward(self, vectors: Tensor, texts: AnyTexts) -> tuple[Tensor, AnyTexts]:
        """Perturb the vectors of a batch's distinct words. The texts that come back index the result."""
        return vectors, texts

    def on_rows(self, vectors: Tensor, owners: Tensor) -> Tensor:
        """Perturb vectors, (rows, width), each of which belongs to just one text, `owners[row]`."""
        return vectors

    def on_padded(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """Perturb padded texts, (texts, time, width), whose mask is true at tokens."""
        places = _places(mask)
        # Each place of padding counts as a text of its own, and so has no part in a real one's step.
        owners = torch.where(mask, places[:, :1], places)
        return self.on_rows(vectors.flatten(0, 1), owners.flatten()).view_as(vectors)

    def around(self, loss: Callable[[Any], Loss], parameters: Sequence[nn.Parameter]) -> Callable[[Any], Loss]:
        """Return the loss that a phase over `parameters` should take in place of `loss`."""
        return loss


class RowNoise(InputNoise):
    """Perturbs each vector on its own, whatever text it belongs to."""

    def forward(self, vectors: Tensor, texts: AnyTexts) -> tuple[Tensor, AnyTexts]:
        return self.perturbed(vectors) if self.training else vectors, texts

    def on_rows(self, vectors: Tensor, owners: Tensor) -> Tensor:
        return self.perturbed(vectors) if self.training else vectors

    @abstractmethod
    def perturbed(self, vectors: Tensor) -> Tensor:
        """Return what training sees in place of the vectors, (rows, width)."""


class RandomNoise(RowNoise):
    """Every family has mean 0 and an expected norm of `scale` times the vector's, so they differ only in shape."""

    def __init__(self, kind: str, scale: float) -> None:
        super().__init__()
        self.kind = kind
        self.scale = scale

    def perturbed(self, vectors: Tensor) -> Tensor:
        family = FAMILIES[self.kind]
        unit = (family.draw(vectors) - family.mean) / math.sqrt(family.variance * vectors.shape[1])
        return vectors + self.scale * vectors.detach().norm(dim=1, keepdim=True) * unit


class PluggedNoise(RowNoise):
    """Calls a user's own function, which returns the perturbed vectors."""

    def __init__(self, name: str, params: Params) -> None:
        super().__init__()
        part = OwnNoise.find(name)
        self.name = name
        self.function = partial(part.code, **part.keywords(params))
        self.capturable = part.capturable

    def perturbed(self, vectors: Tensor) -> Tensor:
        result = self.function(vectors)
        if not isinstance(result, Tensor) or result.shape != vectors.shape:
            raise TypeError(
                f"The noise {self.name} gave {described(result)} for vectors of {described(vectors)}. "
                "Return the perturbed vectors, as a tensor of their shape."
            )
        return result.to(vectors.dtype)


class AdversarialNoise(InputNoise):
    """Each batch is seen twice: as it is, and with each text moved in the direction that raises the loss fastest.

    A text's whole step, over all its tokens, is `scale` times as long as one of its vectors is on average (RMS).
    """

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.probes: list[tuple[Tensor, Tensor, Tensor]] | None = None
        """In the first pass: for each input, the zeros that catch its gradient, its squared norms and its owners."""
        self.steps: list[Tensor] = []
        """In the second pass: what to add to each input that is still to come."""

    def forward(self, vectors: Tensor, texts: AnyTexts) -> tuple[Tensor, AnyTexts]:
        if self.probes is None and not self.steps:
            return vectors, texts
        # Each occurrence of a word takes a step of its own.
        if isinstance(texts, PaddedTexts):
            moved = self.on_padded(texts.tokens(vectors), texts.mask)
            return moved.flatten(0, 1), texts.reindexed(_places(texts.mask))
        tokens = texts.reindexed(texts.words[texts.index], texts.places)
        return self.on_rows(vectors.index_select(0, texts.tensor(texts.index)), texts.tensor(texts.owners)), tokens

    def on_rows(self, vectors: Tensor, owners: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return vectors
        if self.probes is not None:
            probe = torch.zeros_like(vectors, requires_grad=True)
            self.probes.append((probe, vectors.detach().square().sum(1), owners))
            return vectors + probe
        return vectors + self.steps.pop(0) if self.steps else vectors

    def around(self, loss: Callable[[Any], Loss], parameters: Sequence[nn.Parameter]) -> Callable[[Any], Loss]:
        def twice(batch: Any) -> Loss:
            self.probes = []
            clean = loss(batch)
            clean.value.backward(inputs=[*parameters, *(probe for probe, _, _ in self.probes)])
            # The trainer adds the second pass's gradients in place, and two parameters can share one gradient.
            for parameter in parameters:
                parameter.grad = None if parameter.grad is None else parameter.grad.clone()
            self.steps = [self._step(*probe) for probe in self.probes]
            self.probes = None
            attacked = loss(batch)
            return Loss(attacked.value, {**attacked.measures, "loss/unperturbed": clean.value})

        return twice

    def _step(self, probe: Tensor, squares: Tensor, owners: Tensor) -> Tensor:
        def by_text(values: Tensor) -> Tensor:
            return torch.zeros_like(values).index_add_(0, owners, values)[owners]

        gradient = torch.zeros_like(probe) if probe.grad is None else probe.grad
        length = self.scale * (by_text(squares) / by_text(torch.ones_like(squares))).sqrt()
        return gradient * (length / by_text(gradient.square().sum(1)).sqrt().clamp(min=1e-18)).unsqueeze(1)


def build_input_noise(settings: InputNoiseSettings) -> InputNoise:
    noise = settings.input_noise
    if noise is None:
        return InputNoise()
    if noise["kind"] == ADVERSARIAL:
        return AdversarialNoise(noise["scale"])
    return RandomNoise(noise["kind"], noise["scale"])
