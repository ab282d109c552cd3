"""Let a logistic regression read the margins of a one-against-the-rest SVM (stacking, Wolpert 1992).

A class that lies between others, as three stars do, cannot be cut off from the rest by one plane. The other classes'
margins then say more of it than its own does. Both layers are linear, so they fold into one.
"""

from collections.abc import Callable

import numpy as np

from compalign_ray.training.solvers import Problem

HELD_OUT_EVERY = 5
ROWS_A_CLASS = 500
"""With fewer training rows than this for each class on average, the second layer would add only noise."""
SECOND_C = 10.0


def can_stack(problem: object) -> bool:
    """Say whether it is an SVM for three or more classes, with enough examples of each."""
    if not (isinstance(problem, Problem) and problem.margins and problem.has_one_class_each):
        return False
    counts = np.bincount(problem.labels, minlength=problem.classes)
    return problem.classes >= 3 and counts.mean() >= ROWS_A_CLASS and counts.min() >= HELD_OUT_EVERY


def stacked(
    problem: Problem, problem_of: Callable[[np.ndarray], Problem], c: float, solution: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and biases of `solution` with the second layer folded in.

    That layer learns from every fifth row of each class, whose margins come from an SVM that has not seen them.
    """
    held_out = np.argsort(problem.labels, kind="stable")[::HELD_OUT_EVERY]
    weight, bias = problem_of(np.setdiff1d(np.arange(len(problem.labels)), held_out)).solve(c)
    margins = np.asarray(problem.features[held_out] @ weight) + bias
    # On calibrated scores, fully balanced classes would trade too much precision for recall, and lower macro-F1.
    class_weights = None if problem.class_weights is None else np.sqrt(problem.class_weights)
    second = Problem("logistic", margins, problem.labels[held_out], problem.classes, class_weights)
    mixing, offsets = second.solve(SECOND_C)
    return solution[0] @ mixing, solution[1] @ mixing + offsets
