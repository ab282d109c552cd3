"""A noise's scale as a parameter of its own, such as `noise_scale`, which a space can cross and search."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from compalign_ray.models.fusion.noise import FAMILIES, check_noise
from compalign_ray.models.input_noise import ADVERSARIAL, check_input_noise
from compalign_ray.models.settings import Check, Parameter, Params

NOISES: dict[str, Check] = {"noise": check_noise, "input_noise": check_input_noise}
SCALES = {name: f"{name}_scale" for name in NOISES}
_SIZES = ("scale", "variance")
"""The keys by which a noise's own value gives its size."""


def scalable(parameters: Mapping[str, Parameter]) -> list[str]:
    """Name the noises among a model's parameters. A model of the user's own may mean something else by their names."""
    return [
        name
        for name, check in NOISES.items()
        if name in parameters and parameters[name].check is check and SCALES[name] not in parameters
    ]


def scale_parameter(name: str) -> Parameter:
    """Declare the scale of that noise. It applies where a trial gives it, and has a noise that takes one."""

    def applies(params: Params) -> bool:
        return params[SCALES[name]] is not None and _takes_scale(params.get(name))

    return Parameter(None, lambda scale: NOISES[name]({"kind": "gaussian", "scale": scale})["scale"], applies)


def with_scale_apart(name: str, noise: Parameter) -> dict[str, Parameter]:
    """Return the two parameters that take a noise's place in a space that names its scale."""
    scale = scale_parameter(name)
    return {
        name: replace(noise, default=_unsized(noise.default), check=partial(_check_unsized, name)),
        SCALES[name]: replace(scale, applies=lambda params: noise.applies(params) and scale.applies(params)),
    }


def with_scales_inside(params: Params, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Spell each of a trial's noises as one value. Its model is built from this spelling, and its id hashes it."""
    joined = dict(params)
    for name in scalable(parameters):
        if _takes_scale(joined.get(name)):
            scale = {"scale": joined.pop(SCALES[name])} if SCALES[name] in joined else {}
            joined[name] = NOISES[name](joined[name] | scale)
    return joined


def _takes_scale(noise: Params | None) -> bool:
    return noise is not None and noise["kind"] in (*FAMILIES, ADVERSARIAL)


def _unsized(noise: Params | None) -> dict[str, Any] | None:
    return None if noise is None else {key: value for key, value in noise.items() if key not in _SIZES}


def _check_unsized(name: str, value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping) and (sizes := [key for key in _SIZES if key in value]):
        raise ValueError(
            f"Its scale is given twice, since the space also has `{SCALES[name]}`. Remove that, or `{sizes[0]}` here."
        )
    return _unsized(NOISES[name](value))
