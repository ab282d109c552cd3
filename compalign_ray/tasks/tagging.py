"""The tasks of giving each token a tag: parts of speech, entities, and semantic roles given the predicate."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from compalign_ray import bio
from compalign_ray.metrics import METRICS
from compalign_ray.models import entry
from compalign_ray.models.base import Model
from compalign_ray.models.heads import ClassHead, Rescaling
from compalign_ray.models.taggers.frames import TaggedBatch
from compalign_ray.models.taggers.output import CrfSettings
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.parsing import no_targets
from compalign_ray.tasks.tag_mixing import SpanMixing, TagMixing
from compalign_ray.tasks.task import Evaluation

OUTSIDE_SHIFTS = (0.0, -0.5, 0.5, -1.0, 1.0, -1.5, -2.0, -2.5, -3.0, -4.0, -5.0, -6.0)
"""What scoring dev may add to the log-odds of O. Of those that score the same, the first is taken."""


class TokenTagging(Batcher):
    """A batch is some sentences with all their frames. A model gives the log-probabilities of each row's tags."""

    scoring_tokens = 4000
    mixing = TagMixing()

    def attach(self, model: Model) -> None:
        super().attach(model)
        if "train" not in self.splits:
            return
        # Most tags are rare. A head that starts at their rates does not spend its first steps on learning that.
        counts = np.bincount(self.splits["train"].framed.tags, minlength=self.shape.classes) + 0.1
        for module in model.modules():
            if isinstance(module, ClassHead):
                module.dense.bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> TaggedBatch:
        frames = self.splits[split].framed.take(self.items[split].owners[rows])
        batch = replace(super()._batch(split, rows, phrases=False), labels=torch.from_numpy(self.targets(frames.tags)))
        return TaggedBatch(**vars(batch), frames=frames)

    def probabilities(self, outputs: Sequence[Tensor]) -> np.ndarray:
        return torch.cat(list(outputs)).cpu().float().exp().numpy()

    def predictions(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probabilities and its tag."""
        probabilities = self.probabilities(outputs)
        return probabilities, self.mixing.decide(probabilities)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        labels = self.splits[split].framed.tags
        metric = self.shape.metric
        probabilities, predictions = self.predictions(split, outputs)
        return Evaluation(
            score=METRICS[metric](labels, predictions),
            loss=self.mixing.loss(self.mixing.evidence(labels, probabilities)),
            collapsed=self.mixing.collapsed(labels, predictions, metric),
            examples={"label": labels, "prediction": predictions, "probabilities": probabilities},
            beside=self.mixing.beside(labels, predictions, metric),
        )


class SpanTagging(TokenTagging):
    """Scoring dev chooses a shift of O's log-odds, which trades precision for recall as a threshold would."""

    mixing: SpanMixing = SpanMixing()

    def attach(self, model: Model) -> None:
        super().attach(model)
        self.rescaling = cast(Rescaling, model.rescaling)

    def probabilities(self, outputs: Sequence[Tensor]) -> np.ndarray:
        probabilities = super().probabilities(outputs)
        probabilities[:, bio.OUTSIDE] *= math.exp(self.rescaling.shift[bio.OUTSIDE].item())
        return probabilities / probabilities.sum(1, keepdims=True)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        if split == "dev":
            labels = self.splits[split].framed.tags
            unshifted = super().probabilities(outputs)

            def score(shift: float) -> float:
                return METRICS[self.shape.metric](labels, self.mixing.decide(unshifted, math.exp(shift)))

            self.rescaling.shift[bio.OUTSIDE] = max(OUTSIDE_SHIFTS, key=score)
        return super().evaluate(split, outputs)


def _kind(name: str, metric: str, task: type[TokenTagging], tagging: Tagging) -> TaskKind:
    def classes_in(labels: Sequence[Any]) -> list[str]:
        return [name for label in labels for name in tagging.classes([label])]

    def rarest_tags(labels: Sequence[Any]) -> list[str]:
        counts = Counter(classes_in(labels))
        return [min(tagging.classes([label]), key=counts.__getitem__) for label in labels]

    def tally(labels: Sequence[Any]) -> Counter[str]:
        """Count the spans of each type, or the tokens of each plain tag."""
        tags = tagging.tags_in(labels)
        return Counter((tag[2:] for tag in tags if tag.startswith("B-")) if tagging.spans else tags)

    return TaskKind(
        name=name,
        metrics=(metric,),
        task=task,
        output=entry.TAGS,
        settings=(CrfSettings,),
        mixing=task.mixing,
        tagging=tagging,
        has_classes=False,
        targets=no_targets,
        classes_in=classes_in,
        strata=rarest_tags,
        tally=tally,
        rescaled=tagging.spans,
        chosen_on_dev=("rescaling.shift",) if tagging.spans else (),
    )


TAGS = _kind("tags", "token-accuracy", TokenTagging, Tagging())
SPANS = _kind("spans", "span-f1", SpanTagging, Tagging(spans=True))
ROLES = _kind("roles", "span-f1", SpanTagging, Tagging(spans=True, predicates=True))
