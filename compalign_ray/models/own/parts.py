"""A fusion or a noise of the user's own, which any model can take."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from compalign_ray.models.own.importing import find_own, is_own
from compalign_ray.models.settings import Parameter, Params, Settings


@dataclass(frozen=True)
class OwnPart(ABC):
    """Its parameter `size` is `KEY_size` in a space, so that it never takes the place of a model's `size`."""

    KEY: ClassVar[str]
    """The trial parameter that names it."""
    CALL: ClassVar[str]
    """How a user makes one."""

    code: Callable[..., Any]
    settings: type[Settings]
    revision: int

    @classmethod
    def find(cls, name: str) -> Self:
        """Import the part of that name, or raise ValueError."""
        return find_own(name, cls, cls.KEY.removeprefix("input_"), cls.CALL)

    @classmethod
    @abstractmethod
    def name_in(cls, params: Params) -> str | None:
        """Return the name of a trial's own part of this kind, if it has one."""

    def parameters(self) -> dict[str, Parameter]:
        """Return its parameters, by their names in a space."""
        return {f"{self.KEY}_{name}": parameter for name, parameter in self.settings.parameters().items()}

    def keywords(self, params: Params) -> dict[str, Any]:
        """Return a trial's values of its parameters, by their names in the user's code."""
        parameters = self.settings.parameters().items()
        return {name: params.get(f"{self.KEY}_{name}", parameter.default) for name, parameter in parameters}


@dataclass(frozen=True)
class OwnFusion(OwnPart):
    KEY = "fusion"
    CALL = "own_fusion(YourModule)"

    @classmethod
    def name_in(cls, params: Params) -> str | None:
        return params[cls.KEY] if is_own(params.get(cls.KEY)) else None


@dataclass(frozen=True)
class OwnNoise(OwnPart):
    KEY = "input_noise"
    CALL = "own_noise(your_function)"

    capturable: bool = True

    @classmethod
    def name_in(cls, params: Params) -> str | None:
        noise = params.get(cls.KEY)
        return noise["kind"] if isinstance(noise, dict) and is_own(noise.get("kind")) else None


PARTS: tuple[type[OwnPart], ...] = (OwnFusion, OwnNoise)


def own_parts(params: Params) -> list[OwnPart]:
    """Import the own parts that a trial names."""
    return [kind.find(name) for kind in PARTS if (name := kind.name_in(params))]


def needed_to_predict(params: Params) -> list[str]:
    """Name the own code without which a trained model cannot predict."""
    return [name for name in (params["model"], OwnFusion.name_in(params)) if name and is_own(name)]


def needed_to_train(params: Params) -> list[str]:
    """Name all the own code of a trial."""
    noise = OwnNoise.name_in(params)
    return needed_to_predict(params) + ([noise] if noise else [])


def without_own_noise(params: Params) -> Params:
    """Return the parameters of the same model, for one that only predicts. It then needs no noise's code."""
    return {**params, OwnNoise.KEY: None} if OwnNoise.name_in(params) else params
