"""How far a variance from few seeds can be trusted, as its term in Satterthwaite's degrees of freedom.

Satterthwaite's own term takes each estimated variance for the true one. But the false findings come where three seeds
of an erratic cell agree by chance, and there it gives the most freedom. The constants were set in simulation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

MOVED = 1.5
"""Seeds move a cell as a whole if its variance is over this many times what their luck with single documents gives."""
ERRATIC = 1.8
"""A cell counts as erratic if its standard deviation is over this many times that of the other cells together."""
UNDERSTATED = 1.2
"""With three seeds, an erratic cell's share of the variance is taken to be this many times what it seems."""


class SeedPart(NamedTuple):
    """What one cell's seeds add to the variance of a difference."""

    variance: float
    interaction: float
    """The part of that variance which is expected from the seeds' luck with single documents."""
    freedom: float


def seed_uncertainty(parts: Sequence[SeedPart], share: float) -> float:
    """Return the seeds' term in 1 / freedom, given their `share` of the whole variance.

    Satterthwaite squares the share, which trusts it. With little freedom, the power falls from 2 to 1.
    """
    if not parts:
        return 0.0
    largest = max(parts)
    if largest.variance <= MOVED * largest.interaction:  # the documents bear the seeds out
        return share ** min(sum(part.freedom for part in parts) / 2, 2) / _pooled_freedom(parts)
    others = sum(part.variance for part in parts) - largest.variance
    is_erratic = largest.variance > ERRATIC**2 * others
    freedom = largest.freedom if is_erratic else _pooled_freedom(parts)
    assumed = min(UNDERSTATED * share, 1) if is_erratic and freedom <= 2 else share
    uncertainty = assumed ** min(max(freedom / 4, 1), 2) / freedom
    if len(parts) <= 2:
        return uncertainty
    # Many steady cells would outvote one erratic cell. What it has beyond their mean keeps its own freedom.
    beyond = (largest.variance - others / (len(parts) - 1)) / (largest.variance + others)
    return max(uncertainty, share * beyond / largest.freedom)


def _pooled_freedom(parts: Sequence[SeedPart]) -> float:
    """Variances from so few seeds look more unequal than they are, so the cells are weighed by their roots."""
    return sum(math.sqrt(part.variance) for part in parts) ** 2 / sum(part.variance / part.freedom for part in parts)
