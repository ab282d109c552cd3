"""Samplers, which choose where in each distribution a cell's trials stand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compalign_ray.identity import seed_for

Sampler = Callable[[int, Sequence[str], Mapping[str, Any], int], dict[str, float]]
"""Takes the space's seed, the names to draw, the trial's values from `search`'s lists, and the draw's number.

It returns a quantile in [0, 1) for each name. That must depend on nothing else, so that every cell gets the same
draws and a study can grow around them.
"""


def random(seed: int, names: Sequence[str], listed: Mapping[str, Any], number: int) -> dict[str, float]:
    """Draw each name independently."""
    return {name: seed_for(seed, name, listed, number) / 2**31 for name in names}


SAMPLERS: dict[str, Sampler] = {"random": random}
