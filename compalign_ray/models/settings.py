"""How a component declares the trial parameters that it reads, with their defaults and rules."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, Self, cast

from compalign_ray.errors import suggest

Params = Mapping[str, Any]
Check = Callable[[Any], Any]
"""Returns a value in its one canonical, JSON-ready form, or raises ValueError with the rule it broke."""


@dataclasses.dataclass(frozen=True)
class Parameter:
    default: Any
    check: Check
    applies: Callable[[Params], bool]
    unhashed: tuple[Any, ...] = ()
    """The values at which it stays out of a trial's id."""
    revision: int = 1


def setting(
    default: Any,
    check: Check,
    *,
    applies: Callable[[Params], bool] = lambda _: True,
    added: bool = False,
    revision: int = 1,
) -> Any:
    """Declare a trial parameter: a keyword of `own_model`, or a field of a `Settings`.

    Args:
        default: Its value where a space gives none.
        check: The rule for a space's value, such as `whole(1, 512)`.
        applies: Says, from a trial's parameters, whether this one matters. Where it does not, it is dropped.
        added: Whether stored trials may lack it. Its default must then be what they did, and leaves their ids alone.
        revision: Raise it when the same value would give other numbers. Trials in which it is `none` keep their ids.

    Example:
        >>> @dataclasses.dataclass(frozen=True, kw_only=True)
        ... class PoolingSettings(Settings):
        ...     pooling: str = setting("max", choice("max", "mean"))
        >>> PoolingSettings.pick({"pooling": "mean", "lr": 0.01})
        PoolingSettings(pooling='mean')
    """
    parameter = Parameter(default, check, applies, unhashed=(default,) if added else (), revision=revision)
    return dataclasses.field(default_factory=lambda: default, metadata={"parameter": parameter})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of trial parameters that one component reads."""

    @classmethod
    def parameters(cls) -> Mapping[str, Parameter]:
        return _parameters_of(cast(type, cls))

    @classmethod
    def pick(cls, params: Params) -> Self:
        """Take this group's share of a trial's parameters."""
        return cls(**{name: params[name] for name in cls.parameters() if name in params})


@cache
def _parameters_of(group: type) -> Mapping[str, Parameter]:
    return MappingProxyType({field.name: field.metadata["parameter"] for field in dataclasses.fields(group)})


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def whole(low: int, high: int) -> Check:
    """Return the rule for a whole number from `low` to `high`, both included.

    Example:
        >>> whole(1, 512)(64.0)
        64
    """

    def check(value: Any) -> int:
        if not (_is_number(value) and value == int(value) and low <= value <= high):
            raise ValueError(f"Give a whole number from {low} to {high}.")
        return int(value)

    return check


def number(low: float, high: float) -> Check:
    """Return the rule for a finite number from `low` to `high`, both included.

    Example:
        >>> number(0, 0.95)(1)
        Traceback (most recent call last):
        ValueError: Give a number from 0 to 0.95.
    """

    def check(value: Any) -> float:
        if not (_is_number(value) and low <= value <= high):
            raise ValueError(f"Give a number from {low:g} to {high:g}.")
        return float(value)

    return check


def choice(*options: str) -> Check:
    """Return the rule for one of the `options`. YAML's null counts as the option "none".

    Example:
        >>> choice("max", "mean")("mean")
        'mean'
    """

    def check(value: Any) -> str:
        value = "none" if value is None else value
        if value not in options:
            raise ValueError(suggest(value, options))
        return str(value)

    return check


def flag(value: Any) -> bool:
    """Accept only true or false. This is a rule itself, so it is passed uncalled, as in `setting(False, flag)`.

    Example:
        >>> flag("yes")
        Traceback (most recent call last):
        ValueError: Give true or false.
    """
    if not isinstance(value, bool):
        raise ValueError("Give true or false.")
    return value


def or_none(inner: Check) -> Check:
    """Return the rule that accepts what `inner` does, and also `none` or null, which the model gets as None.

    Example:
        >>> [or_none(whole(1, 8))(value) for value in (4, "none")]
        [4, None]
    """

    def check(value: Any) -> Any:
        if value is None or value == "none":
            return None
        try:
            return inner(value)
        except ValueError as error:
            raise ValueError(f"{str(error).removesuffix('.')}, or none.") from None

    return check


def like(default: Any) -> Check:
    """Accept any value of the default's type. A whole number will do for a float, and anything for None."""

    def check(value: Any) -> Any:
        if isinstance(default, float) and _is_number(value):
            return float(value)
        if type(default) is int and _is_number(value) and value == int(value):
            return int(value)
        if default is not None and type(value) is not type(default):
            raise ValueError(f"Give a value like its default, {default!r}.")
        return value

    if not isinstance(default, bool | int | float | str | None):
        raise ValueError(f"A default is a number, a text, true, false or None, and not {default!r}.")
    return check
