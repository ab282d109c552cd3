"""The solvers of the linear baselines. They are scikit-learn's, unless the features are a tensor on a card."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from threadpoolctl import ThreadpoolController
from torch import Tensor, get_num_threads

from compalign_ray.training.card_solver import TorchLogisticRegression

MAX_ITERATIONS = 10_000
_NEVER = -30.0
"""The score of a class that no training example has."""


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes longer than a small fit does."""
    return ThreadpoolController()


def _limited_threads() -> AbstractContextManager[object]:
    return _thread_pools().limit(limits=get_num_threads())


class Problem:
    """One training set with a class for each example, to be solved at several strengths of regularisation."""

    judged_by_loss = False

    def __init__(
        self, loss: str, features: Any, targets: np.ndarray, classes: int, class_weights: np.ndarray | None
    ) -> None:
        """`targets` holds each example's class, or its distribution over the classes."""
        self.features = features
        self.labels = targets
        self.shares = np.ones(len(targets))
        self.has_one_class_each = targets.ndim == 1
        self.class_weights = class_weights
        if not self.has_one_class_each:  # an example counts for each class by its share
            rows, self.labels = targets.nonzero()
            self.features = features[rows]
            self.shares = targets[rows, self.labels].astype(float)
        if class_weights is not None:
            self.shares = self.shares * class_weights[self.labels]
        self.classes = classes
        self.present = np.unique(self.labels)
        self.margins = loss == "hinge"
        """Whether the fitted model gives an SVM's margins, and not logits."""
        if loss == "hinge":
            self.solver = LinearSVC(random_state=0, max_iter=MAX_ITERATIONS)
        elif isinstance(features, Tensor):
            self.solver = TorchLogisticRegression(max_iter=MAX_ITERATIONS)
        else:
            self.solver = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)

    def solve(self, c: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, (features, classes), and the biases."""
        weight = np.zeros((self.features.shape[1], self.classes), np.float32)
        bias = np.full(self.classes, _NEVER, np.float32)
        bias[self.present] = 0
        if len(self.present) > 1:
            # It warns that many classes with few examples each might be a regression.
            with _limited_threads(), warnings.catch_warnings(action="ignore", category=UserWarning):
                self.solver.set_params(C=c).fit(self.features, self.labels, self.shares)
            # Of two classes, only the second gets a score.
            scored = self.present[-len(self.solver.coef_) :]
            weight[:, scored] = self.solver.coef_.T
            bias[scored] = self.solver.intercept_
        return weight, bias


class LabelsProblem:
    """Each column of `targets` says which examples have one label, and is a problem of two classes."""

    judged_by_loss = False

    def __init__(self, loss: str, features: Any, targets: np.ndarray, classes: int, _weights: None) -> None:
        self.problems = [Problem(loss, features, column.astype(np.int64), 2, None) for column in targets.T]
        self.present = np.flatnonzero(targets.any(0))
        self.margins = loss == "hinge"

    def solve(self, c: float) -> tuple[np.ndarray, np.ndarray]:
        solutions = [problem.solve(c) for problem in self.problems]
        weight = np.stack([weight[:, 1] for weight, _ in solutions], axis=1)
        return weight, np.array([bias[1] - bias[0] for _, bias in solutions])


class ScoresProblem:
    """Ridge regression, whatever loss the model has for classes. It needs no iteration, and so no card."""

    present = np.zeros(1, np.int64)
    margins = False
    judged_by_loss = True
    """A correlation does not notice a penalty that shrinks every prediction to the mean."""

    def __init__(self, loss: str, features: Any, targets: np.ndarray, classes: int, _weights: None) -> None:
        self.features = features.cpu().numpy() if isinstance(features, Tensor) else features
        self.targets = targets[:, 0]

    def solve(self, c: float) -> tuple[np.ndarray, np.ndarray]:
        # It warns of a matrix that is nearly singular, at a C that the search then leaves.
        with _limited_threads(), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            ridge = Ridge(alpha=1 / c).fit(self.features, self.targets)
        return ridge.coef_[:, None].astype(np.float32), np.array([ridge.intercept_], np.float32)


PROBLEMS: dict[str, Callable[..., Any]] = {"classes": Problem, "labels": LabelsProblem, "scores": ScoresProblem}
"""The problems, by the name that a task gives."""


def minimum(function: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function of one number is least."""
    return float(minimize_scalar(function, bounds=(low, high), options={"xatol": 0.02}).x)
