"""The task of giving one label to a text or to a pair of texts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from compalign_ray.metrics import METRICS
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.tasks.settings import ClassSettings, PairSettings, PhraseSettings, WindowSettings
from compalign_ray.tasks.task import Evaluation


class Classification(Batcher):
    mixing = Mixing()

    def metric(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        return METRICS[self.shape.metric](labels, predictions)

    def predictions(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        logits = torch.cat(list(outputs)).cpu().double().numpy()
        return self.mixing.predictions(logits, self.items[split].owners, self.windows.vote)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        probabilities, predictions = self.predictions(split, outputs)
        labels = self.splits[split].labels
        score = self.metric(labels, predictions)
        log_p = np.log(probabilities.clip(min=np.finfo(float).tiny))
        examples = {"label": labels, "prediction": predictions, "probabilities": probabilities.astype(np.float32)}
        collapsed = self.mixing.collapsed(labels, predictions, self.shape.metric)
        return Evaluation(score, self.loss(labels, log_p), collapsed, examples)

    def loss(self, labels: np.ndarray, log_p: np.ndarray) -> float:
        return float(-log_p[np.arange(len(labels)), labels].mean())


LABEL = TaskKind(
    name="label",
    metrics=("accuracy", "macro-f1"),
    task=Classification,
    mixing=Classification.mixing,
    settings=(PairSettings, WindowSettings, PhraseSettings, ClassSettings),
)
