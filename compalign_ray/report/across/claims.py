"""A difference over several tasks supports two claims, which have the same mean and different errors.

"Better on these tasks" counts the seeds and the documents. "Better on tasks like these" also counts the choice of
tasks. Every task weighs the same, however many documents it has.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from compalign_ray.report.statistics import Difference, Runs
from compalign_ray.report.ties import moderated_test, unbeaten

MIN_TASKS = 6
"""One of two equal cells is ahead on all of five tasks 6% of the time, so only an assumed bell curve could say more."""

Claim = Callable[[Sequence[Difference]], Difference]
"""This makes one test of a difference from its test on each task."""


def on_these_tasks(tasks: Sequence[Difference]) -> Difference:
    """Test the mean of independent differences.

    The variances are added up before any is raised to 0, which would otherwise add a bias for each task.
    """
    scale = len(tasks) ** -2
    return Difference(
        delta=fmean(task.delta for task in tasks),
        seed_variances=tuple(scale * variance for task in tasks for variance in task.seed_variances),
        seeds=tuple(count for task in tasks for count in task.seeds),
        document_variance=scale * sum(task.document_variance for task in tasks),
        documents=_pooled_count([(task.document_variance, task.documents) for task in tasks]),
        interactions=tuple(scale * variance for task in tasks for variance in task.interactions),
        borrowed=min(task.borrowed for task in tasks),
        folds=_pooled_count([(task.tuning_variance, task.folds) for task in tasks]),
        fold_excess=scale * sum(task.fold_excess for task in tasks),
        differing=sum(task.differing for task in tasks),
    )


def on_tasks_like_these(tasks: Sequence[Difference]) -> Difference:
    """Test the mean over all tasks of which these are a sample.

    Where the tasks differ far more than seeds and documents explain, this is the paired t-test over tasks. Where they
    agree by chance, that test would be surer than the one on these very tasks, which this one never is.
    """
    these = on_these_tasks(tasks)
    of_mean = float(np.var([task.delta for task in tasks], ddof=1)) / len(tasks)
    if of_mean <= these.error**2:
        return these
    widened = replace(these, tasks=len(tasks), task_variance=of_mean - these.error**2)
    return widened if widened.p >= these.p else these


def tied_over_tasks(tasks: Sequence[Sequence[Runs]], claim: Claim) -> list[bool]:
    """Say of each cell whether it could have the best mean. Each task has the same testable cells in the same order."""
    tests = [moderated_test(cells) for cells in tasks]
    means = [fmean(runs.mean for runs in cell) for cell in zip(*tasks, strict=True)]
    return unbeaten(means, lambda first, second: claim([test(first, second) for test in tests]))


def _pooled_count(estimates: Sequence[tuple[float, float]]) -> float:
    """Return the size of one sample that says as much as some variances, each from a sample of the given size."""
    uncertainty = sum(variance**2 / max(count - 1, 1) for variance, count in estimates)
    if not uncertainty:
        return sum(count for _, count in estimates)
    return 1 + sum(variance for variance, _ in estimates) ** 2 / uncertainty
