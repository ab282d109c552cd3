"""Is a difference between two cells real? Both the seeds and the test documents are samples.

A score varies with the seed, with the documents, and with the luck of one seed on one document. The variance over
seeds, S, and the bootstrap variance over documents, V, both contain that third part, I. So Var(delta) = S + V - I.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
from scipy import sparse, special

from compalign_ray.metrics import METRICS
from compalign_ray.report.few_seeds import SeedPart, seed_uncertainty

ALPHA = 0.05
MIN_SEEDS = 3
MAX_SEEDS = 100
RESAMPLES = 1000
LEAST_SEED_VARIANCE = 0.1
"""S counts as at least this share of I, because on a small split a few seeds can all score the same by chance."""


@dataclass(frozen=True, eq=False)
class Runs:
    """One cell's confirm runs on the test split."""

    labels: np.ndarray
    predictions: np.ndarray
    """The shape is (seeds, documents, …)."""
    metric: str
    deterministic: bool = False
    """Whether every seed would give the same predictions, so that one run is all there is to know."""
    groups: np.ndarray | None = None
    """Each document's group, numbered from 0 without gaps. A group is resampled whole."""
    fold_starts: tuple[int, ...] = ()
    """Under cross-validation, the documents at which the second and each later fold start."""

    @cached_property
    def fold_sizes(self) -> list[int]:
        return np.diff([0, *self.fold_starts, len(self.labels)]).tolist()

    @cached_property
    def folds(self) -> np.ndarray:
        """Each document's fold, from 0."""
        return np.arange(len(self.fold_sizes)).repeat(self.fold_sizes)

    @cached_property
    def fold_deviations(self) -> np.ndarray:
        """How far leaving out each fold moves the mean. Their squares add up to the jackknife's variance."""
        count = len(self.fold_sizes)
        if count == 1:
            return np.zeros(1)
        metric = METRICS[self.metric]
        masks = (self.folds != fold for fold in range(count))
        means = np.array([np.mean([metric(self.labels[kept], p[kept]) for p in self.predictions]) for kept in masks])
        return (means - means.mean()) * math.sqrt((count - 1) / count)

    @cached_property
    def units(self) -> np.ndarray:
        """For each document, the number of the unit that is resampled: its group, or itself."""
        return np.arange(len(self.labels)) if self.groups is None else self.groups

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        return np.bincount(self.units)

    @cached_property
    def effective_units(self) -> float:
        """The number of equal units that would say as much as these, by Kish's formula."""
        return float(self.unit_sizes.sum() ** 2 / np.square(self.unit_sizes).sum())

    @property
    def testable(self) -> bool:
        return (self.deterministic or len(self.predictions) >= MIN_SEEDS) and len(self.unit_sizes) > 1

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([METRICS[self.metric](self.labels, p) for p in self.predictions])

    @cached_property
    def mean(self) -> float:
        return float(self.scores.mean())

    @cached_property
    def seed_variance(self) -> float:
        return 0.0 if self.deterministic or not np.ptp(self.scores) else float(self.scores.var(ddof=1))

    @cached_property
    def deviations(self) -> np.ndarray:
        """A row for each seed. The dot product of two rows, also of two cells, is their covariance over test splits."""
        deviations = self._by_unit() if self.metric == "accuracy" else self._by_resample()
        # A bootstrap of n units finds only (n - 1) / n of the variance.
        return deviations * math.sqrt(self.effective_units / (self.effective_units - 1))

    @cached_property
    def mean_deviations(self) -> np.ndarray:
        return self.deviations.mean(0)

    @cached_property
    def interaction(self) -> float:
        """The variance of one seed's score that comes from its own luck with each document."""
        return float(self.deviations.var(0, ddof=1).sum()) if len(self.predictions) > 1 else 0.0

    def _by_unit(self) -> np.ndarray:
        """Return each unit's part in the error of the accuracy, whose bootstrap variance is known without drawing."""
        right = np.array([np.bincount(self.units, p == self.labels) for p in self.predictions])
        return (right - self.scores[:, None] * self.unit_sizes) / len(self.labels)

    def _by_resample(self) -> np.ndarray:
        """Return how far each resample moves each seed's score. Every cell draws the same resamples."""
        count = len(self.unit_sizes)
        rng = np.random.default_rng(0)
        metric = METRICS[self.metric]
        seeds = []
        for places, values, sums in (metric.entries(self.labels, p) for p in self.predictions):
            units = np.tile(self.units, len(places))
            seeds.append(sparse.csr_array((values.ravel(), (places.ravel(), units)), (sums, count)))
        blocks = []
        for _ in range(RESAMPLES // 100):
            draws = np.stack([np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(100)], 1)
            blocks.append([metric.score(terms @ draws) for terms in seeds])
        scores = np.concatenate(blocks, axis=1)
        return (scores - scores.mean(1, keepdims=True)) / math.sqrt(RESAMPLES - 1)


Contrast = Sequence[tuple[Runs, float]]
"""A contrast gives each of some cells a weight, and the weights add up to 0."""


def _document_variance(contrast: Contrast) -> float:
    return float(np.square(sum(weight * runs.mean_deviations for runs, weight in contrast)).sum())


def document_variance(a: Runs, b: Runs) -> float:
    """Return V, the paired bootstrap variance of the difference between two cells' means over their seeds."""
    return _document_variance([(a, 1), (b, -1)])


def _differing_units(a: Runs, b: Runs) -> int:
    """Count the documents, or their groups, that can move the difference between two fixed models."""
    first, second = a.predictions[0], b.predictions[0]
    differs = (first == a.labels) != (second == a.labels) if a.metric == "accuracy" else first != second
    return len(np.unique(a.units[differs.reshape(len(differs), -1).any(1)]))


@dataclass(frozen=True)
class Difference:
    """A difference between cells, with all that its t-test needs. Each tuple has an item for each cell."""

    delta: float
    seed_variances: tuple[float, ...]
    seeds: tuple[int, ...]
    document_variance: float
    documents: float
    interactions: tuple[float, ...] = ()
    borrowed: float = 0
    """The degrees of freedom that each seed variance has gained from other cells."""
    folds: float = 1
    fold_excess: float = 0
    """What the folds differ by beyond seeds and documents: the luck of each one's search. It can be below 0."""
    tasks: int = 1
    task_variance: float = 0
    """What the tasks differ by beyond all that, where they are taken as a sample of tasks."""
    differing: float = math.inf
    """Between two fixed models, the documents on which they differ. No p is less than a sign test's on those."""

    @classmethod
    def between(cls, a: Runs, b: Runs) -> "Difference":
        """Compare two cells, both of which are testable."""
        difference = cls.of([(a, 1), (b, -1)])
        is_fixed = a.deterministic and b.deterministic
        return replace(difference, differing=_differing_units(a, b)) if is_fixed else difference

    @classmethod
    def over_pairs(cls, pairs: Sequence[tuple[Runs, Runs]]) -> "Difference":
        """Test the mean difference of some pairs of testable cells. A cell may be in several pairs."""
        if len(pairs) == 1:
            return cls.between(*pairs[0])
        counts = Counter(first for first, _ in pairs)
        counts.subtract(second for _, second in pairs)
        return cls.of([(runs, count / len(pairs)) for runs, count in counts.items()])

    @classmethod
    def of(cls, contrast: Contrast) -> "Difference":
        """Test a weighted sum of the means of some cells, each of which is testable and is named once."""
        pooled = cls(
            delta=sum(weight * runs.mean for runs, weight in contrast),
            seed_variances=tuple(weight**2 * runs.seed_variance for runs, weight in contrast),
            seeds=tuple(len(runs.scores) for runs, _ in contrast),
            document_variance=_document_variance(contrast),
            documents=contrast[0][0].effective_units,
            interactions=tuple(weight**2 * runs.interaction for runs, weight in contrast),
        )
        if not contrast[0][0].fold_starts:
            return pooled
        by_fold = np.sum([weight * runs.fold_deviations for runs, weight in contrast], axis=0)
        return replace(pooled, folds=len(by_fold), fold_excess=float(by_fold @ by_fold) - pooled.error**2)

    def _over_seeds(self, variances: Sequence[float]) -> float:
        """Return the variance that is left once each cell is averaged over its seeds."""
        return sum(variance / seeds for variance, seeds in zip(variances, self.seeds, strict=False))

    @property
    def lasting_variance(self) -> float:
        """V - I, the documents' own part of the variance, which no number of seeds reduces."""
        return max(self.document_variance - self._over_seeds(self.interactions), 0)

    @property
    def _seed_variance(self) -> float:
        return max(self._over_seeds(self.seed_variances), LEAST_SEED_VARIANCE * self._over_seeds(self.interactions))

    @property
    def tuning_variance(self) -> float:
        return max(self.fold_excess, 0)

    @cached_property
    def error(self) -> float:
        """The standard error."""
        return math.sqrt(self._seed_variance + self.lasting_variance + self.tuning_variance + self.task_variance)

    def _freedom(self, total: float) -> float:
        """Return Satterthwaite's degrees of freedom for a variance, which are lowered where seeds are few."""
        documents = min(self.document_variance / total, 1) ** 2 / max(self.documents - 1, 1)
        # Each of these is what is left of a variance from few folds or tasks, and is less sure than its size suggests.
        remainders = (self.tuning_variance, self.folds), (self.task_variance, self.tasks)
        others = documents + sum(math.sqrt(variance / total) / max(count - 1, 1) for variance, count in remainders)
        cells = zip_longest(self.seed_variances, self.interactions, self.seeds, fillvalue=0)
        parts = [SeedPart(s / k, i / k, k - 1 + self.borrowed) for s, i, k in cells if s and k > 1]
        return 1 / (seed_uncertainty(parts, self._seed_variance / total) + others)

    @cached_property
    def _tests(self) -> list[tuple[float, float]]:
        """Two t-tests, as errors and degrees of freedom, of which the sharper counts.

        The second takes S + V. That is too large but better known, which makes it the sharper far in the tail.
        """
        totals = self.error**2, self.error**2 - self.lasting_variance + self.document_variance
        return [(math.sqrt(total), self._freedom(total)) for total in totals]

    @property
    def _exact(self) -> bool:
        """Whether every document moved by the same amount in every seed, so that nothing varies."""
        return self.error < 1e-12

    def margin(self, alpha: float = ALPHA) -> float:
        if self._exact:
            return 0.0
        return min(float(special.stdtrit(freedom, 1 - alpha / 2)) * error for error, freedom in self._tests)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, which is not corrected for multiple comparisons."""
        return self.delta - self.margin(), self.delta + self.margin()

    @cached_property
    def p(self) -> float:
        if self._exact:  # only a sign test is left
            return 1.0 if abs(self.delta) < 1e-12 else min(1.0, 2 * 0.5**self.documents)
        p = min(float(2 * special.stdtr(freedom, -abs(self.delta) / error)) for error, freedom in self._tests)
        return max(p, min(2 * 0.5**self.differing, 1.0))

    def with_seeds(self, count: int) -> "Difference":
        """Return the test as it would be with `count` seeds a cell, if the difference and the variances held."""
        more = replace(self, seeds=(count,) * len(self.seeds))
        return replace(more, document_variance=self.lasting_variance + more._over_seeds(self.interactions))

    def seeds_to_resolve(self, alpha: float) -> int | None:
        """Return the fewest seeds that would resolve a difference of this size, or None if MAX_SEEDS would not."""
        counts = range(max(self.seeds) + 1, MAX_SEEDS + 1)
        return next((count for count in counts if self.with_seeds(count).p < alpha), None)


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
