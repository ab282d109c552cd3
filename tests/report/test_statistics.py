import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks.verdict import SIDE, World, coverage, findings
from compalign_ray.report.statistics import (
    Difference,
    Runs,
    document_variance,
    expected_best,
    holm,
    wilson,
)
from compalign_ray.report.ties import tied_for_best


@pytest.mark.parametrize(
    ("world", "steady"),
    [(World(300, 3, 0.0, luck=0), 0), (World(300, 3, 0.3), 0), (World(200, 5, 0.1), 0), (World(300, 3, 0.3), SIDE)],
)
@pytest.mark.slow
def test_identical_methods_are_told_apart_about_one_time_in_twenty(world, steady):
    assert 0.025 <= findings(world, 0, 200, steady) <= 0.065


@pytest.mark.parametrize(("factor", "documents"), [(1, 0.0), (1, 0.5), (4, 0.0), (4, 1.0), (8, 2.0), (8, 20.0)])
@pytest.mark.slow
def test_an_erratic_cell_with_three_seeds_gives_no_more_false_findings(factor, documents):
    """Given the variances that the seeds show, the chance that a normal difference passes the margin is known."""
    shown = np.random.default_rng(3).chisquare(2, (3000, 2)) / 2 * [1, factor**2]
    margins = [Difference(0, tuple(variances), (3, 3), documents, 1000).margin() for variances in shown]
    error = np.sqrt((1 + factor**2) / 3 + documents)
    assert 0.03 <= 2 * stats.norm.sf(margins, scale=error).mean() <= 0.06


def test_a_cell_that_varies_far_more_than_the_other_has_only_its_own_degrees_of_freedom():
    erratic, steady = np.array([0.70, 0.84, 0.79]), np.array([0.90, 0.88, 0.91])
    difference = Difference(erratic.mean() - steady.mean(), (erratic.var(ddof=1), steady.var(ddof=1)), (3, 3), 0, 1000)
    assert difference.p == pytest.approx(2 * stats.t.cdf(stats.ttest_ind(erratic, steady).statistic, 2))


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1"])
def test_two_fixed_models_that_differ_on_four_rows_get_the_sign_tests_p(metric):
    labels = np.arange(40) % 2
    worse = np.concatenate([1 - labels[:4], labels[4:]])
    a, b = (Runs(labels, answers[None], metric, deterministic=True) for answers in (labels, worse))
    assert Difference.between(a, b).p == pytest.approx(stats.binomtest(4, 4).pvalue)


def test_a_planted_difference_is_found_more_often_than_not():
    assert findings(World(500, 5, 0.0), 0.18, 30) > 0.5


def test_the_true_best_is_tied_for_best_and_a_far_worse_cell_is_not():
    assert coverage(World(300, 3, 0.1), [0] * 8, 200).mean() >= 0.94
    assert tied_for_best(World(2000, 5, 0.01).study(np.random.default_rng(0), [0, -1, 0])) == [True, False, True]


def test_among_many_cells_with_few_seeds_the_poor_ones_are_still_ruled_out():
    tied = coverage(World(1000, 3, 0.1, luck=0), np.linspace(0, -1, 30), 3)
    assert (tied[0], tied[18:].sum()) == (1, 0)


def test_groups_that_share_their_luck_are_resampled_whole():
    rng = np.random.default_rng(0)
    studies = [World(400, 3, 0.0, group_size=20).study(rng, [0, 0]) for _ in range(600)]
    by_group = np.mean([Difference.between(*cells).p < 0.05 for cells in studies])
    by_row = np.mean(
        [Difference.between(*(replace(runs, groups=None) for runs in cells)).p < 0.05 for cells in studies]
    )
    assert 0.02 < by_group < 0.08 < 0.2 < by_row


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1"])
def test_copies_of_a_document_in_its_group_add_nothing(metric):
    rng = np.random.default_rng(0)
    labels, a, b = rng.integers(3, size=50), *rng.integers(3, size=(2, 3, 50))
    once = Difference.between(Runs(labels, a, metric), Runs(labels, b, metric))
    copied = (
        Runs(labels.repeat(4), predicted.repeat(4, 1), metric, groups=np.arange(50).repeat(4)) for predicted in (a, b)
    )
    assert Difference.between(*copied).p == pytest.approx(once.p)


def test_the_luck_of_each_folds_search_is_part_of_the_error():
    world = World(1000, 3, 0.0, folds=5, tuning_noise=1.0)
    a, b = world.study(np.random.default_rng(0), [0, 0])
    by_fold = (a.predictions.mean(0) - b.predictions.mean(0)).reshape(5, -1).mean(1)
    assert Difference.between(a, b).error == pytest.approx(stats.sem(by_fold))
    assert Difference.between(*(replace(runs, fold_starts=()) for runs in (a, b))).error < stats.sem(by_fold) / 3


def test_the_variance_is_that_of_a_two_way_analysis_of_variance():
    """With seeds and documents crossed, the variance of the mean is (MS_seeds + MS_documents - MS_residual) / kn."""
    reference, cell = World(200, 4, 0.2).study(np.random.default_rng(0), [0, 0], steady=1)
    table = cell.predictions.astype(float) - reference.predictions
    k, n = table.shape
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    residual = np.square(residuals).sum() / ((k - 1) * (n - 1))
    variance = (n * table.mean(1).var(ddof=1) + k * table.mean(0).var(ddof=1) - residual) / (k * n)
    assert Difference.between(cell, reference).error ** 2 == pytest.approx(variance)


def test_seeds_that_score_alike_by_chance_do_not_resolve_one_document():
    a, b = np.ones((2, 3, 100), int)
    for seed in range(3):
        a[seed, 10 * seed : 10 * seed + 5] = b[seed, 50 + 10 * seed : 56 + 10 * seed] = 0
    assert Difference.between(*(Runs(np.ones(100, int), predicted, "accuracy") for predicted in (a, b))).p > 0.1


def test_with_equal_seed_noise_and_no_other_it_is_students_test():
    a = np.array([0.81, 0.84, 0.82, 0.86])
    b = a[::-1] - 0.03
    difference = Difference(a.mean() - b.mean(), (a.var(ddof=1), b.var(ddof=1)), (4, 4), 0.0, 1000)
    student = stats.ttest_ind(a, b)
    assert difference.p == pytest.approx(student.pvalue)
    assert difference.interval == pytest.approx(student.confidence_interval())


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1"])
@pytest.mark.slow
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


def test_more_seeds_also_average_out_their_luck_with_each_document():
    luck = (3e-4, 3e-4)
    assert Difference(0.01, luck, (3, 3), 2e-4, 500, interactions=luck).seeds_to_resolve(0.05) in range(20, 30)


def test_equal_predictions_are_no_finding():
    runs = Runs(np.array([0, 1]), np.zeros((3, 2), int), "accuracy")
    assert (Difference.between(runs, runs).p, Difference.between(runs, runs).margin()) == (1, 0)


def test_holm_wilson_and_the_expected_best():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert wilson(2, 9) == pytest.approx(stats.binomtest(2, 9).proportion_ci(method="wilson"))
    scores = [0.7, 0.9, 0.5]
    brute = [np.mean([max(draw) for draw in itertools.product(scores, repeat=n)]) for n in (1, 2, 3)]
    assert expected_best(scores, np.arange(1, 4)) == pytest.approx(brute)
