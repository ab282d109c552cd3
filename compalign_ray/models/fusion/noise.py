"""The artificial noise view (Zhu, §2.5.4 and §5.3.3): one more class for the discriminator."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compalign_ray.errors import suggest
from compalign_ray.models.own.importing import is_own
from compalign_ray.models.settings import choice, number

THESIS_VARIANCE = 2.0


@dataclass(frozen=True)
class Family:
    """A distribution at location 0 and scale 1, as numpy defines it."""

    mean: float
    variance: float
    draw: Callable[[Tensor], Tensor]


def _exponential(like: Tensor) -> Tensor:
    # A uniform draw can be exactly 0, which would make a Gumbel sample infinite.
    return torch.rand_like(like).clamp_(min=2.0**-25).log_().neg_()


FAMILIES = {
    "gaussian": Family(0.0, 1.0, torch.randn_like),
    "gumbel": Family(np.euler_gamma, math.pi**2 / 6, lambda like: -_exponential(like).log()),
    "rayleigh": Family(math.sqrt(math.pi / 2), 2 - math.pi / 2, lambda like: (2 * _exponential(like)).sqrt()),
}
_OPTIONS = {"variance": number(1e-12, 1e6), "scale": number(1e-6, 1e3), "center": choice("location", "mean")}


def refuse_searched_scale(given: Mapping[str, Any], parameter: str) -> None:
    """Raise ValueError if a noise's value holds a list or a distribution of scales."""
    if any(isinstance(given.get(key), list | Mapping) for key in ("scale", "variance")):
        raise ValueError(f"Name the kind alone here, and cross or search its scale as `{parameter}`.")


def check_noise(value: Any) -> dict[str, Any] | None:
    """`none`, `matched`, a family's name, or {kind, variance or scale, center}."""
    given = dict(value) if isinstance(value, Mapping) else {"kind": value}
    if "kind" not in given:
        raise ValueError("Name its kind, as in {kind: gaussian, variance: 2.0}.")
    refuse_searched_scale(given, "noise_scale")
    if is_own(given["kind"]):
        raise ValueError("A noise of your own perturbs the input. Name it as `input_noise`.")
    kind = choice(*FAMILIES, "matched", "none")(given.pop("kind"))
    if kind not in FAMILIES:
        if given:
            raise ValueError(f"The kind {kind} takes no other key.")
        return None if kind == "none" else {"kind": kind}
    noise: dict[str, Any] = {"kind": kind}
    for key in given:
        if key not in _OPTIONS:
            raise ValueError(f"Noise has no key {key!r}. {suggest(key, _OPTIONS)}")
    if "variance" in given and "scale" in given:
        raise ValueError("Give either variance or scale.")
    if "scale" not in given:
        given.setdefault("variance", THESIS_VARIANCE)
    noise |= {key: check(given[key]) for key, check in _OPTIONS.items() if key in given}
    if noise.get("center") == "location" or kind == "gaussian":
        noise.pop("center", None)
    return noise


def draw_noise(noise: Mapping[str, Any], latents: Tensor, shares: Tensor) -> Tensor:
    """A noise view, (items, width), beside real ones of (views, items, width) whose items weigh `shares`."""
    if noise["kind"] == "matched":
        means = shares @ latents
        variances = shares @ (latents - means.unsqueeze(1)).square()
        return means.mean(0) + variances.mean(0).sqrt() * torch.randn_like(latents[0])
    family = FAMILIES[noise["kind"]]
    scale = noise.get("scale") or math.sqrt(noise["variance"] / family.variance)
    shift = family.mean if noise.get("center") == "mean" else 0.0
    return family.draw(latents[0]).sub_(shift).mul_(scale)
