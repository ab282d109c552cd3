"""Lengths of time, as people write them."""

import math
import re
from typing import Any

from compalign_ray.errors import InputError

_UNITS = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
    "d": 86_400,
    "day": 86_400,
}
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(second|sec|minute|min|hour|day|[smhd](?!s))s?")
MAX_SECONDS = 365 * 86_400


def seconds(value: Any) -> float:
    """Read `90s`, `10m`, `1h30m` or a bare number of seconds. Raises ValueError."""
    text = str(value).strip().lower()
    total = math.nan
    if re.fullmatch(r"\d+(\.\d+)?", text):
        total = float(text)
    elif not _PART.sub("", text):
        total = sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text))
    if not 0 < total <= MAX_SECONDS:
        raise ValueError(f"{value!r} is not a length of time between a second and a year. Write 90s, 10m or 1h30m.")
    return total


def budget_change(budget: str | float | None, option: str) -> list[str]:
    """Return what `--set` would take for a budget that was given by `option`."""
    try:
        return [] if budget is None else [f"budget={seconds(budget):f}"]
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
