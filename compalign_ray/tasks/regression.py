"""The task of giving a text, or a pair, a number on any scale, by least squares."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.metrics import METRICS, scale_format
from compalign_ray.models.base import Model
from compalign_ray.models.heads import Rescaling
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kind import TaskKind, no_classes
from compalign_ray.tasks.mixing import NumberMixing
from compalign_ray.tasks.settings import PairSettings
from compalign_ray.tasks.task import Evaluation

BINS = 5
"""Splits are stratified by this many quantiles, and `inspect data` counts as many equal ranges."""
_MIXING = NumberMixing()


def _squared_error(outputs: Tensor, targets: Tensor, weight: Tensor | None = None, reduction: str = "mean") -> Tensor:
    return nn.functional.mse_loss(outputs, targets, reduction=reduction)


class Regression(Batcher):
    """A model has one output. It learns the scores standardised, so that one learning rate suits every scale."""

    criterion = staticmethod(_squared_error)  # type: ignore[assignment]
    problem = "scores"

    def attach(self, model: Model) -> None:
        super().attach(model)
        self.rescaling = cast(Rescaling, model.rescaling)
        if "train" in self.splits:
            scores = self.splits["train"].labels
            self.rescaling.shift.fill_(scores.mean())
            self.rescaling.scale.fill_(scores.std() or 1)
        self.mean = self.rescaling.shift.item()
        self.spread = self.rescaling.scale.item()

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return ((labels[:, None] - self.mean) / self.spread).astype(np.float32)

    def soft_targets(self, answers: np.ndarray) -> np.ndarray:
        return self.targets(answers[:, 0])

    def predictions(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        scores = self.rescaling(torch.cat(list(outputs)).cpu()).numpy()
        return scores, _MIXING.decide(scores)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        labels = self.splits[split].labels
        column, predictions = self.predictions(split, outputs)
        beside = _MIXING.beside(labels, predictions, self.shape.metric)
        score = METRICS[self.shape.metric](labels, predictions)
        collapsed = _MIXING.collapsed(labels, predictions, self.shape.metric)
        examples = {"label": labels, "prediction": predictions, "probabilities": column}
        return Evaluation(score, _MIXING.loss(_MIXING.evidence(labels, column)), collapsed, examples, beside)


def _quantiles(values: Sequence[str]) -> list[str]:
    scores = np.array(values, float)
    bounds = np.quantile(scores, np.arange(1, BINS) / BINS)
    return np.searchsorted(bounds, scores).astype(str).tolist()


def _ranges(values: Sequence[str]) -> Counter[str]:
    scores = np.array(values, float)
    counts, bounds = np.histogram(scores - scores.min(), BINS)
    names = [format(bound, scale_format(scores)) for bound in bounds + scores.min()]
    return Counter({f"{names[n]} to {names[n + 1]}": int(count) for n, count in enumerate(counts)})


REGRESSION = TaskKind(
    name="regression",
    metrics=("pearson", "spearman", "r2"),
    task=Regression,
    mixing=_MIXING,
    settings=(PairSettings,),
    has_classes=False,
    targets=lambda values, _: np.array(values, float),
    classes_in=no_classes,
    strata=_quantiles,
    tally=_ranges,
    rescaled=True,
)
