"""Samplers, which choose where in each distribution a cell's trials stand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.quasirandom import SobolEngine

from compalign_ray.identity import seed_for
from compalign_ray.space.sampling import Distribution
from compalign_ray.space.tpe import Observation, propose

Quantiles = Callable[[int, Sequence[str], Mapping[str, Any], int], dict[str, float]]
"""Takes the space's seed, the names to draw, the trial's values from `search`'s lists, and the draw's number.

It returns a quantile in [0, 1) for each name, and leaves out a name that should have its model's default. That must
depend on nothing else, so that every cell gets the same draws and a study can grow around them.
"""
Proposer = Callable[[int, Mapping[str, Distribution], Sequence[Observation]], dict[str, Any]]
"""Takes a seed, a cell's ranges and its trials so far. It returns the next values, or none to keep the quantiles'."""


@dataclass(frozen=True)
class Sampler:
    quantiles: Quantiles
    uses_default_ranges: bool = True
    """Whether it searches each model's own ranges when `search` holds no distribution."""
    propose: Proposer | None = None
    """A sampler that has this learns from a cell's scores, so its trials are drawn while the study runs."""


def random(seed: int, names: Sequence[str], listed: Mapping[str, Any], number: int) -> dict[str, float]:
    """Draw each name independently."""
    return {name: seed_for(seed, name, listed, number) / 2**31 for name in names}


def sobol(seed: int, names: Sequence[str], listed: Mapping[str, Any], number: int) -> dict[str, float]:
    """Start from the defaults, and then follow a Sobol sequence.

    The seed flips a fixed set of each coordinate's bits. The first 2, 4, 8, … points still lie in as many equal parts
    of each range.
    """
    if number == 0 or not names:
        return {}
    point = SobolEngine(len(names)).fast_forward(number - 1).draw(1)[0].tolist()
    return {
        name: (int(share * 2**31) ^ seed_for(seed, "sobol", name)) / 2**31
        for name, share in zip(names, point, strict=True)
    }


SAMPLERS = {
    "random": Sampler(random, uses_default_ranges=False),
    "sobol": Sampler(sobol),
    "optuna": Sampler(sobol, propose=propose),
}
