import numpy as np
import pytest
from scipy import stats

from benchmarks.across import EFFECTS, coverage, found, pool_of
from benchmarks.verdict import SIDE, World
from compalign_ray.report.across.claims import on_tasks_like_these, on_these_tasks
from compalign_ray.report.statistics import Difference, Runs


def fixed(right):
    return Runs(np.ones(len(right), bool), np.array([right]), "accuracy", deterministic=True)


def test_one_task_keeps_its_own_test():
    for world in (World(200, 3, 0.1), World(300, 3, 0.1, folds=3, tuning_noise=0.5)):
        alone = Difference.between(*world.study(np.random.default_rng(0), [0.2, 0]))
        assert on_these_tasks([alone]).interval == pytest.approx(alone.interval)


def test_with_only_seed_noise_the_claim_on_these_tasks_is_a_contrast_in_an_analysis_of_variance():
    spread = np.array([-0.01, 0.0, 0.01])
    means = [(0.80, 0.79), (0.61, 0.62), (0.93, 0.90)]
    tasks = [Difference(a - b, (spread.var(ddof=1),) * 2, (3, 3), 0.0, 1000) for a, b in means]
    # Taking out each task's level and its own difference leaves Student's test, with the freedom of six groups.
    error = spread.std(ddof=1) * np.sqrt(2 / 9)
    assert on_these_tasks(tasks).p == pytest.approx(2 * stats.t.sf(0.01 / error, 12))


def test_two_fixed_models_on_two_tasks_get_welchs_test_of_their_differences_by_document():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 60)) < [[0.8], [0.6]], rng.random((2, 200)) < 0.7
    claim = on_these_tasks([Difference.between(*map(fixed, task)) for task in (first, second)])
    welch = stats.ttest_ind(first[0] * 1.0 - first[1], second[1] * 1.0 - second[0], equal_var=False)
    assert claim.p == pytest.approx(welch.pvalue)


def test_two_fixed_models_that_differ_on_four_documents_in_all_get_the_sign_tests_p():
    task = Difference.between(fixed(np.arange(30) >= 0), fixed(np.arange(30) >= 2))
    assert on_these_tasks([task, task]).p == pytest.approx(stats.binomtest(4, 4).pvalue)


def test_where_tasks_differ_far_more_than_their_errors_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).normal([[0.83], [0.8]], 0.05, (2, 7))
    claim = on_tasks_like_these([Difference(delta, (1e-12, 1e-12), (3, 3), 1e-12, 1000) for delta in a - b])
    assert claim.p == pytest.approx(stats.ttest_rel(a, b).pvalue, rel=1e-6)
    assert claim.interval == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), rel=1e-6)


def test_the_claim_on_tasks_like_these_is_never_the_surer():
    rng = np.random.default_rng(0)
    for _ in range(100):
        seeds = rng.exponential(1e-4, (6, 2)) ** 2 * 1e4
        tasks = [Difference(rng.normal(0.01, 0.01), tuple(pair), (3, 3), 1e-5, 500) for pair in seeds]
        assert on_tasks_like_these(tasks).p >= on_these_tasks(tasks).p
    assert on_tasks_like_these([tasks[0]] * 6) == on_these_tasks([tasks[0]] * 6)


@pytest.mark.slow
def test_many_steady_tasks_do_not_lend_their_freedom_to_one_erratic_cell():
    """Given the variances that the seeds show, the chance that a normal difference passes the margin is known."""
    true = np.array([[40, 3], *[[1.5, 1.5]] * 5])
    shown = true * np.random.default_rng(0).chisquare(2, (1500, 6, 2)) / 2
    studies = ([Difference(0, tuple(pair), (3, 3), 0.5, 1000) for pair in tasks.tolist()] for tasks in shown)
    margins = [on_these_tasks(tasks).margin() for tasks in studies]
    assert 0.03 <= 2 * stats.norm.sf(margins, scale=np.sqrt(true.sum() / 3 + 6 * 0.5) / 6).mean() <= 0.06


@pytest.mark.slow
def test_neither_claim_is_false_much_over_one_time_in_twenty_with_an_erratic_cell():
    tasks = [pool_of(World(100, 3, 0.06, erratic=SIDE), 200)] * 6
    assert 0.03 <= found(on_these_tasks, tasks, studies=2000) <= 0.065
    # The second claim is never the surer, which makes it cautious on tasks as noisy as these.
    assert 0.02 <= found(on_tasks_like_these, tasks, EFFECTS["Heavy tails"], studies=2000) <= 0.065
    # Tasks that differ make the first claim true of many a sample, though neither cell is better at large.
    assert found(on_these_tasks, tasks, EFFECTS["Normal"], studies=500) > 0.07


@pytest.mark.parametrize(("claim", "task_noise"), [(on_these_tasks, 0.0), (on_tasks_like_these, 0.1)])
@pytest.mark.slow
def test_the_true_best_over_tasks_is_tied_for_best_and_a_far_worse_cell_is_not(claim, task_noise):
    tied = coverage(claim, World(100, 3, 0.05), np.array([0, 0, 0, -1.5]), task_noise, 60)
    assert (tied[:3].mean() >= 0.93, tied[3]) == (True, 0)
