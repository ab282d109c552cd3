"""The task of giving a text, or a pair, any number of labels. Each label is a question of its own."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.metrics import METRICS
from compalign_ray.models.base import Model
from compalign_ray.models.heads import ClassHead, Rescaling
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.mixing import SetMixing
from compalign_ray.tasks.settings import PairSettings
from compalign_ray.tasks.task import Evaluation
from compalign_ray.tasks.thresholds import choose_thresholds

_MIXING = SetMixing()


def _binary_loss(logits: Tensor, targets: Tensor, weight: Tensor | None = None, reduction: str = "mean") -> Tensor:
    """Sum over the labels and average over the examples, which gives the size of one cross-entropy."""
    if reduction == "none":
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)


class Labelling(Batcher):
    """Scoring dev chooses the thresholds. They are taken off the logits, so a label is predicted from one half up."""

    criterion = staticmethod(_binary_loss)  # type: ignore[assignment]
    problem = "labels"

    def attach(self, model: Model) -> None:
        super().attach(model)
        self.rescaling = cast(Rescaling, model.rescaling)
        if "train" not in self.splits:
            return
        # Most labels are rare. A head that starts at their rates does not spend its first epochs on learning that.
        labels = self.splits["train"].labels
        rates = torch.from_numpy((labels.sum(0) + 0.5) / (len(labels) + 1))
        for module in model.modules():
            if isinstance(module, ClassHead):
                module.dense.bias.data.copy_(rates.logit())

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.float32)

    def _logits(self, outputs: Sequence[Tensor]) -> Tensor:
        return self.rescaling(torch.cat(list(outputs)).cpu())

    def predictions(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        probabilities = _MIXING.probabilities(self._logits(outputs).numpy())
        return probabilities, _MIXING.decide(probabilities)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        labels = self.splits[split].labels
        if split == "dev":
            thresholds = choose_thresholds(labels, torch.cat(list(outputs)).cpu().numpy(), self.shape.metric)
            self.rescaling.shift.copy_(torch.from_numpy(-thresholds))
        probabilities, predictions = self.predictions(split, outputs)
        score = METRICS[self.shape.metric](labels, predictions)
        loss = _binary_loss(self._logits(outputs), torch.from_numpy(labels.astype(float))).item()
        collapsed = _MIXING.collapsed(labels, predictions, self.shape.metric)
        examples = {"label": labels, "prediction": predictions, "probabilities": probabilities.astype(np.float32)}
        return Evaluation(score, loss, collapsed, examples, _MIXING.beside(labels, predictions, self.shape.metric))


def label_masks(values: Sequence[Sequence[str]], classes: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    masks = np.zeros((len(values), len(classes)), bool)
    for mask, names in zip(masks, values, strict=True):
        mask[[numbers[name] for name in names]] = True
    return masks


def rarest_labels(values: Sequence[Sequence[str]]) -> list[str]:
    """Group each example under its rarest label, since a draw is likeliest to get the share of a rare one wrong."""
    counts = Counter(chain.from_iterable(values))
    return [min(names, key=lambda name: (counts[name], name), default="") for names in values]


MULTI_LABEL = TaskKind(
    name="multi-label",
    metrics=("micro-f1", "macro-f1"),
    task=Labelling,
    mixing=_MIXING,
    settings=(PairSettings,),
    has_classes=False,
    targets=label_masks,
    classes_in=chain.from_iterable,
    one_of_each=lambda classes: [[name] for name in classes],
    strata=rarest_labels,
    tally=lambda values: Counter(chain.from_iterable(values)),
    rescaled=True,
    chosen_on_dev=("rescaling.shift",),
)
