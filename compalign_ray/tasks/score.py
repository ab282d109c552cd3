"""The task of scoring a pair on a scale from 1 to K, through a distribution over its steps (Tai et al. 2015, §4.2)."""

from collections import Counter

import numpy as np

from compalign_ray.models.heads import LikenessHead
from compalign_ray.tasks.kind import TaskKind, no_classes
from compalign_ray.tasks.label import Classification
from compalign_ray.tasks.mixing import StepMixing


class Relatedness(Classification):
    mixing = StepMixing()

    @property
    def scale(self) -> np.ndarray:
        return np.arange(1, self.shape.classes + 1)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Return the sparse target: the two steps around the score, weighted so that their mean is the score."""
        return (1 - np.abs(labels[:, None] - self.scale)).clip(min=0).astype(np.float32)

    def loss(self, labels: np.ndarray, log_p: np.ndarray) -> float:
        return float(-(self.targets(labels) * log_p).sum(1).mean())


SCORE = TaskKind(
    name="score",
    metrics=("pearson",),
    task=Relatedness,
    mixing=Relatedness.mixing,
    head=LikenessHead,
    has_classes=False,
    targets=lambda values, _: np.array(values, float),
    classes_in=no_classes,
    strata=lambda scores: [str(int(float(score))) for score in scores],
    tally=lambda scores: Counter(str(int(float(score) + 0.5)) for score in scores),
)
