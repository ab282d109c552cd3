"""How often the report's tests are wrong: in simulated studies, and between real cells that differ only in seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from compalign_ray.report.statistics import ALPHA, Difference, Runs, tied_for_best

STUDIES = 2000
SIZES = (100, 1000, 10_000)
SEEDS = (3, 5, 10)
SEED_NOISE = (0.0, 0.03, 0.1, 0.3)
"""Each is the s.d. of a seed's level. Near an accuracy of 0.84, 0.1 of it is two points."""
LUCK = (0.0, 0.5)
"""Each is the s.d. of a method's own luck with a document. At 0, two methods differ only in their seeds."""


@dataclass(frozen=True)
class World:
    """A document is right where a method's edge, its luck, and a seed's level and luck outweigh its difficulty."""

    documents: int
    seeds: int
    seed_noise: float
    luck: float = 0.5
    group_size: int = 1
    """The documents of one group share a method's luck."""

    def study(self, rng: np.random.Generator, edges: Sequence[float], steady: int = 0) -> list[Runs]:
        """Return the runs of a cell for each edge. The first `steady` cells are deterministic."""
        groups = np.arange(self.documents) // self.group_size
        labels = np.ones(self.documents, bool)
        ease = 1.2 + rng.standard_normal(self.documents, np.float32)
        cells = []
        for number, edge in enumerate(edges):
            seeds = 1 if number < steady else self.seeds
            own = ease + edge + self.luck * rng.standard_normal(groups[-1] + 1, np.float32)[groups]
            noise = 0.5 * rng.standard_normal((seeds, self.documents), np.float32)
            if number < steady:
                noise *= math.hypot(0.5, self.seed_noise) / 0.5  # so that its true accuracy is the others'
            else:
                noise += rng.normal(0, self.seed_noise, (seeds, 1))
            cells.append(Runs(labels, own + noise > 0, "accuracy", number < steady, groups))
        return cells

    @property
    def detectable_edge(self) -> float:
        """An edge of about two and a half standard errors, so that power is neither 0 nor 1."""
        by_documents = (3 * self.luck + 2.6 / self.seeds) / self.documents
        return 2.5 * math.sqrt(by_documents + 2 * self.seed_noise**2 / self.seeds)


def released_p(difference: Difference) -> float:
    """Return the p of release 0.1.0, whose variance was S + V."""
    parts = [(s / k, max(k - 1, 1)) for s, k in zip(difference.seed_variances, difference.seeds, strict=True)]
    freedom = difference.documents - 1
    parts.append((difference.document_variance * freedom / difference.documents, freedom))
    total = sum(variance for variance, _ in parts)
    if not total:
        return 1.0
    spread = sum(variance**2 / own for variance, own in parts)
    return float(2 * special.stdtr(total**2 / spread, -abs(difference.delta) / math.sqrt(total)))


def findings(world: World, edge: float, studies: int, steady: int = 0) -> tuple[float, float]:
    """Return the share of studies that find a difference between two cells, now and with the released test."""
    rng = np.random.default_rng([world.documents, world.seeds, int(100 * world.seed_noise), int(10 * world.luck)])
    differences = [Difference.between(*world.study(rng, [0, edge], steady)) for _ in range(studies)]
    ps = np.array([(difference.p, released_p(difference)) for difference in differences])
    now, released = (ps < ALPHA).mean(0)
    return now, released


def coverage(world: World, edges: Sequence[float], studies: int) -> tuple[float, float]:
    """Return how often a cell with the highest edge is tied for best, and the mean number of cells that are."""
    rng = np.random.default_rng([world.documents, world.seeds, int(100 * world.seed_noise), len(edges)])
    tied = np.array([tied_for_best(world.study(rng, edges)) for _ in range(studies)])
    return tied[:, np.equal(edges, max(edges))].mean(), tied.sum(1).mean()
