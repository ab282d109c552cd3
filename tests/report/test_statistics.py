import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from compalign_ray.report.statistics import Difference, Runs, document_variance, expected_best, holm, wilson


def simulate(rng, difficulty, seeds, seed_sd, advantage=0.0):
    """A method has its own luck with each document, and each seed has a level and luck of its own."""
    luck = rng.normal(0, 0.5, len(difficulty))
    margins = (
        advantage - difficulty + luck + rng.normal(0, seed_sd, (seeds, 1)) + rng.normal(0, 0.5, (seeds, len(luck)))
    )
    return Runs(np.ones(len(luck), int), (margins > 0).astype(int), "accuracy")


def findings(seeds, seed_sd, documents, advantage=0.0, studies=1500):
    rng, found = np.random.default_rng(0), 0
    for _ in range(studies):
        difficulty = rng.normal(-1.2, 1, documents)
        a, b = (simulate(rng, difficulty, seeds, seed_sd, edge) for edge in (advantage, 0))
        found += Difference.between(a, b).p < 0.05
    return found / studies


@pytest.mark.parametrize(
    ("seeds", "seed_sd", "documents"), [(3, 0.0, 300), (3, 0.2, 1000), (5, 0.1, 500), (10, 0.05, 200)]
)
def test_identical_methods_are_seldom_told_apart(seeds, seed_sd, documents):
    assert 0.005 < findings(seeds, seed_sd, documents) <= 0.06


def test_a_planted_difference_is_found():
    assert findings(5, 0.05, 2000, advantage=0.25, studies=100) > 0.9


def test_without_document_noise_it_is_welchs_test():
    a, b = np.array([0.81, 0.84, 0.82, 0.86]), np.array([0.80, 0.81, 0.79])
    difference = Difference(a.mean() - b.mean(), (a.var(ddof=1), b.var(ddof=1)), (4, 3), 0.0, 1000)
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert difference.p == pytest.approx(welch.pvalue)
    assert difference.delta + difference.margin() == pytest.approx(welch.confidence_interval().high)


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1"])
def test_the_document_variance_is_a_plain_paired_bootstraps(metric):
    rng = np.random.default_rng(1)
    labels = rng.integers(3, size=120)
    a, b = (np.where(rng.random((2, 120)) < hit, labels, rng.integers(3, size=(2, 120))) for hit in (0.7, 0.5))
    average = "micro" if metric == "accuracy" else "macro"
    deltas = [
        np.mean(
            [
                f1_score(labels[r], x[r], average=average) - f1_score(labels[r], y[r], average=average)
                for x, y in zip(a, b, strict=True)
            ]
        )
        for r in rng.integers(120, size=(200, 120))
    ]
    assert document_variance(Runs(labels, a, metric), Runs(labels, b, metric)) == pytest.approx(
        np.var(deltas), rel=0.25
    )


def test_more_seeds_help_only_against_seed_noise():
    noisy = Difference(0.01, (1e-4, 1e-4), (3, 3), 1e-6, 10_000)
    needed = noisy.seeds_to_resolve(0.05)
    assert [Difference(0.01, (1e-4, 1e-4), (k, k), 1e-6, 10_000).p < 0.05 for k in (needed - 1, needed)] == [
        False,
        True,
    ]
    assert Difference(0.01, (1e-4, 1e-4), (3, 3), 1e-4, 100).seeds_to_resolve(0.05) is None


def test_equal_predictions_are_no_finding():
    runs = Runs(np.array([0, 1]), np.zeros((3, 2), int), "accuracy")
    assert (Difference.between(runs, runs).p, Difference.between(runs, runs).margin()) == (1, 0)


def test_holm_wilson_and_the_expected_best():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert wilson(2, 9) == pytest.approx(stats.binomtest(2, 9).proportion_ci(method="wilson"))
    scores = [0.7, 0.9, 0.5]
    brute = [np.mean([max(draw) for draw in itertools.product(scores, repeat=n)]) for n in (1, 2, 3)]
    assert expected_best(scores, np.arange(1, 4)) == pytest.approx(brute)
