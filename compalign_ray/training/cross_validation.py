"""Cross-validate a linear model inside train, where a small table's dev split is too small to choose on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.tasks.mixing import Mixing

if TYPE_CHECKING:
    from compalign_ray.training.solvers import Problem


class CrossValidation:
    """The first rows of `features` are train's. Any further ones, and those of no fold, are in every fit."""

    def __init__(self, features: Any, folds: np.ndarray, problem: "Callable[[np.ndarray], Problem]") -> None:
        """`problem` makes the problem of some rows."""
        self.features = features.cpu().numpy() if isinstance(features, torch.Tensor) else features
        self.examples = len(folds)
        rows = np.arange(features.shape[0])
        self.held = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        self.problems = [problem(np.delete(rows, held)) for held in self.held]

    def scores(self, c: float) -> np.ndarray:
        """Return each training example's scores, from the fit that left out its fold."""
        parts = []
        for held, problem in zip(self.held, self.problems, strict=True):
            weight, bias = problem.solve(c)
            parts.append(np.asarray(self.features[held] @ weight) + bias)
        scores = np.zeros((self.examples, parts[0].shape[1]), np.float32)
        scores[np.concatenate(self.held)] = np.concatenate(parts)
        return scores


def answers_in_folds(task: Batcher, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Turn out-of-fold scores into the arrays of `Evaluation.examples`, for the examples that are in a fold."""
    train = task.splits["train"]
    probabilities, predictions = task.predictions("train", [torch.from_numpy(scores)])
    arrays = {"label": train.labels, "prediction": predictions, "probabilities": probabilities}
    return {name: array[np.asarray(train.folds) >= 0] for name, array in arrays.items()}


def loss_in_folds(task: Batcher, scores: np.ndarray) -> float:
    answers = answers_in_folds(task, scores)
    mixing = KINDS[task.shape.kind].mixing or Mixing()
    return mixing.loss(mixing.evidence(answers["label"], answers["probabilities"]))
