"""Is a difference between two cells real? Both the seeds and the test documents are samples.

Var(delta) = s²_A / k_A + s²_B / k_B + V, where V is the paired bootstrap variance, over documents, of the
difference averaged over seeds. A bootstrap over documents alone finds differences between identical methods.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, special

from compalign_ray.metrics import METRICS

ALPHA = 0.05
MIN_SEEDS = 3
MAX_SEEDS = 100
RESAMPLES = 1000


@dataclass(frozen=True)
class Runs:
    """One cell's confirm runs on the test split."""

    labels: np.ndarray
    predictions: np.ndarray
    """The shape is (seeds, documents)."""
    metric: str
    deterministic: bool = False
    """Whether every seed would give the same predictions, so that one run is all there is to know."""

    @property
    def testable(self) -> bool:
        return self.deterministic or len(self.predictions) >= MIN_SEEDS

    @property
    def seed_variance(self) -> float:
        return 0.0 if self.deterministic else float(self.scores.var(ddof=1))

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([METRICS[self.metric](self.labels, p) for p in self.predictions])

    @cached_property
    def resampled(self) -> np.ndarray:
        """The mean over seeds on each resample of the documents. Every cell draws the same resamples."""
        count = len(self.labels)
        rng = np.random.default_rng(0)
        metric = METRICS[self.metric]
        seeds = []
        for places, values, sums in (metric.entries(self.labels, p) for p in self.predictions):
            documents = np.tile(np.arange(count), len(places))
            seeds.append(sparse.csr_array((values.ravel(), (places.ravel(), documents)), (sums, count)))
        means = []
        for _ in range(RESAMPLES // 100):
            draws = np.stack([np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(100)], 1)
            means.append(np.mean([metric.score(terms @ draws) for terms in seeds], axis=0))
        return np.concatenate(means)


def document_variance(a: Runs, b: Runs) -> float:
    if a.metric == "accuracy":  # the bootstrap variance of a mean is known exactly
        difference = (a.predictions == a.labels).mean(0) - (b.predictions == b.labels).mean(0)
        return float(difference.var() / len(difference))
    return float((a.resampled - b.resampled).var(ddof=1))


@dataclass(frozen=True)
class Difference:
    delta: float
    seed_variances: tuple[float, float]
    seeds: tuple[int, int]
    document_variance: float
    documents: int

    @classmethod
    def between(cls, a: Runs, b: Runs) -> "Difference":
        """Compare two cells, each of which has at least MIN_SEEDS runs."""
        variances = a.seed_variance, b.seed_variance
        delta = float(a.scores.mean() - b.scores.mean())
        return cls(delta, variances, (len(a.scores), len(b.scores)), document_variance(a, b), len(a.labels))

    def _error(self) -> tuple[float, float]:
        """Return the standard error, and Satterthwaite's degrees of freedom."""
        parts = [(variance / k, max(k - 1, 1)) for variance, k in zip(self.seed_variances, self.seeds, strict=True)]
        parts.append((self.document_variance, max(self.documents - 1, 1)))
        total = sum(variance for variance, _ in parts)
        spread = sum(variance**2 / freedom for variance, freedom in parts)
        return math.sqrt(total), total**2 / spread if spread else math.inf

    def margin(self, alpha: float = ALPHA) -> float:
        error, freedom = self._error()
        return float(special.stdtrit(freedom, 1 - alpha / 2)) * error

    @property
    def p(self) -> float:
        error, freedom = self._error()
        if error < 1e-12:
            # Every document moved by the same amount, in every seed. Only a sign test is left.
            return 1.0 if abs(self.delta) < 1e-12 else min(1.0, 2 * 0.5**self.documents)
        return float(2 * special.stdtr(freedom, -abs(self.delta) / error))

    def seeds_to_resolve(self, alpha: float) -> int | None:
        """Return the fewest seeds that would resolve a difference of this size, or None if MAX_SEEDS would not."""
        counts = range(max(self.seeds) + 1, MAX_SEEDS + 1)
        return next((k for k in counts if replace(self, seeds=(k, k)).p < alpha), None)


def holm(ps: Sequence[float]) -> list[float]:
    order = np.argsort(ps, kind="stable")
    adjusted = np.empty(len(ps))
    adjusted[order] = np.maximum.accumulate(np.array(ps)[order] * np.arange(len(ps), 0, -1)).clip(max=1)
    return adjusted.tolist()


def wilson(count: int, total: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate."""
    z = float(special.ndtri(1 - ALPHA / 2))
    rate = count / total
    centre = rate + z**2 / (2 * total)
    margin = z * math.sqrt(rate * (1 - rate) / total + z**2 / (4 * total**2))
    low, high = (abs(round(bound / (1 + z**2 / total), 12)) for bound in (centre - margin, centre + margin))
    return low, high


def expected_best(scores: Sequence[float], budgets: np.ndarray) -> np.ndarray:
    """Return the mean best of n trials drawn from `scores`, for each n of `budgets` (Dodge et al. 2019)."""
    below = np.linspace(0, 1, len(scores) + 1)
    return np.diff(below ** budgets[:, None]) @ np.sort(scores)
