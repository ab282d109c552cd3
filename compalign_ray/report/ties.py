"""Which cells could be the best? This is Gupta's subset selection, with seed variances that the cells share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from compalign_ray.report.statistics import ALPHA, Difference, Runs

PairTest = Callable[[int, int], Difference]
"""This compares two cells, given their places in a list."""


def tied_for_best(cells: Sequence[Runs]) -> list[bool]:
    """Say of each testable cell whether it could be the best. The true best is among these 95% of the time."""
    return unbeaten([runs.mean for runs in cells], moderated_test(cells))


def unbeaten(means: Sequence[float], test: PairTest) -> list[bool]:
    """Rule a cell out if another beats it, after Bonferroni's correction for its rivals.

    The test is two-sided, so that with two cells it agrees with the test of their difference.
    """
    level = ALPHA / max(len(means) - 1, 1)
    best_first = sorted(range(len(means)), key=lambda place: -means[place])
    return [
        not any(test(rival, place).p < level for rival in best_first if means[rival] > mean)
        for place, mean in enumerate(means)
    ]


def moderated_test(cells: Sequence[Runs]) -> PairTest:
    """Return the test of two of these cells, in which a low seed variance moves up towards the typical one."""
    typical, borrowed = _shared_variance([runs for runs in cells if runs.seed_variance])

    def moderated(runs: Runs) -> float:
        """A variance never moves down, since the cell may be erratic."""
        if not runs.seed_variance:
            return 0.0
        weight = borrowed / (borrowed + len(runs.scores) - 1)
        return runs.seed_variance + weight * max(typical - runs.seed_variance, 0)

    def test(first: int, second: int) -> Difference:
        pair = cells[first], cells[second]
        return replace(Difference.between(*pair), seed_variances=tuple(map(moderated, pair)), borrowed=borrowed)

    return test


def _shared_variance(cells: Sequence[Runs]) -> tuple[float, float]:
    """Return the cells' typical seed variance, and the degrees of freedom that it is worth to each of them.

    Three seeds alone say so little that, among many cells, hardly any could be ruled out. So the variances are
    moderated as in limma: the less they differ beyond chance, the more they lend to each other.
    """
    if len(cells) < 3:
        return 0.0, 0.0
    halves = np.array([len(runs.scores) - 1 for runs in cells]) / 2
    logs = np.log([runs.seed_variance for runs in cells]) - special.digamma(halves) + np.log(halves)
    beyond_chance = max(logs.var(ddof=1) - special.polygamma(1, halves).mean(), 1e-9)
    # This solves trigamma(borrowed / 2) = beyond_chance, by the first two terms of its series.
    borrowed = (1 + math.sqrt(1 + 2 * beyond_chance)) / beyond_chance
    return math.exp(logs.mean()), min(borrowed, (len(cells) - 2) * halves.mean())
