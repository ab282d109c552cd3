"""The task of scoring a pair on a scale from 1 to K, through a distribution over its steps (Tai et al. 2015, §4.2)."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from compalign_ray.training.classification import Classification

COLLAPSED_SPREAD = 1e-3


class Relatedness(Classification):
    @property
    def steps(self) -> np.ndarray:
        return np.arange(1, self.classes + 1)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """The sparse target: the two steps around the score, weighted so that their mean is the score."""
        return (1 - np.abs(labels[:, None] - self.steps)).clip(min=0).astype(np.float32)

    def vote(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        probabilities = super().vote(split, outputs)[0]
        return probabilities, probabilities @ self.steps

    def loss(self, labels: np.ndarray, log_p: np.ndarray) -> float:
        return float(-(self.targets(labels) * log_p).sum(1).mean())

    def collapsed(self, labels: np.ndarray, predictions: np.ndarray, score: float) -> bool:
        return bool(predictions.std() < COLLAPSED_SPREAD)
