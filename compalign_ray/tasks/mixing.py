"""How a kind of task turns outputs into probabilities and answers, and how it calibrates and averages those."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from compalign_ray.metrics import METRICS

_LEAST = 1e-12
JOINER = "|"
"""Stands between the labels of a printed prediction."""
COLLAPSED_SHARE = 0.99
COLLAPSED_SPREAD = 1e-3


class Mixing:
    """Each example has one class. Probabilities have the shape (examples, classes)."""

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return the probabilities that a model's outputs stand for."""
        with np.errstate(invalid="ignore"):  # a trial that has diverged gives NaN
            powers = np.exp(outputs - outputs.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def predictions(self, outputs: np.ndarray, owners: np.ndarray, vote: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each example's mean probabilities over its windows, and its prediction.

        `outputs` has a row for each window, and `owners` has its example. `vote` is `mean` or `majority`.
        """
        by_window = self.probabilities(outputs)
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        probabilities = np.add.reduceat(by_window, firsts) / np.bincount(owners)[:, None]
        if vote == "mean":
            return probabilities, self.decide(probabilities)
        votes = np.zeros_like(probabilities)
        np.add.at(votes, (owners, by_window.argmax(1)), 1)
        # Half a probability is less than one vote, so it only breaks ties.
        return probabilities, (votes + probabilities / 2).argmax(1)

    def show(self, prediction: Any, classes: Sequence[str]) -> str:
        """Return one prediction as `predict` prints it."""
        return classes[prediction]

    def scaled(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        """Divide the logits by `temperature` (Guo et al. 2017). The order of an example's classes stays as it is."""
        logits = np.log(probabilities.clip(min=np.finfo(np.float32).tiny)) / temperature
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return what the loss needs of each example. A mixture's evidence is the same mixture of its members'."""
        return probabilities[np.arange(len(labels)), labels]

    def loss(self, evidence: np.ndarray) -> float:
        # A higher floor would let a model that is certain and wrong become more certain at no cost.
        return float(-np.log(evidence.clip(min=np.finfo(evidence.dtype).tiny)).mean())

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each example's prediction."""
        return probabilities.argmax(1)

    def mistake(self, probabilities: np.ndarray) -> np.ndarray:
        """Return, for each example, the label that would make its prediction narrowly wrong."""
        ranks = np.argsort(np.argsort(-probabilities, axis=1), axis=1)
        return self.decide((ranks == 1).astype(float))

    def collapsed(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> bool:
        """Tell whether nearly all examples get one answer, to no better effect than a constant one has."""
        if np.bincount(predictions).max() < COLLAPSED_SHARE * len(labels):
            return False
        score = METRICS[metric]
        return score(labels, predictions) <= score(labels, np.full_like(labels, np.bincount(labels).argmax()))

    def beside(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> dict[str, float]:
        """Return the further scores that are shown beside `metric`."""
        return {}


class StepMixing(Mixing):
    """Each example has a score from 1 to K, and a probability for each whole step."""

    def show(self, prediction: Any, classes: Sequence[str]) -> str:
        return f"{prediction:.3f}"

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.decide(probabilities) - labels

    def loss(self, evidence: np.ndarray) -> float:
        return float(np.square(evidence).mean())

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities @ np.arange(1, probabilities.shape[1] + 1)

    def collapsed(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> bool:
        return bool(predictions.std() < COLLAPSED_SPREAD * labels.std())


class SetMixing(Mixing):
    """Each example has any number of labels, as a mask. Each label has its own probability, and counts from a half."""

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-outputs))

    def show(self, prediction: Any, classes: Sequence[str]) -> str:
        return JOINER.join(compress(classes, prediction))

    def scaled(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        odds = probabilities.astype(float).clip(min=_LEAST) / (1 - probabilities.astype(float)).clip(min=_LEAST)
        return 1 / (1 + odds ** (-1 / temperature))

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.where(labels, probabilities, 1 - probabilities)

    def loss(self, evidence: np.ndarray) -> float:
        return super().loss(evidence) * evidence.shape[-1]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= 0.5

    def collapsed(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> bool:
        usual = predictions.mean(0) > 0.5
        return bool((predictions == usual).all(1).mean() >= COLLAPSED_SHARE and (labels != usual).any())

    def mistake(self, probabilities: np.ndarray) -> np.ndarray:
        likeliest = np.arange(probabilities.shape[1]) == probabilities.argmax(1, keepdims=True)
        return self.decide(probabilities) ^ likeliest

    def beside(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> dict[str, float]:
        return {name: METRICS[name](labels, predictions) for name in ("micro-f1", "macro-f1") if name != metric}


class NumberMixing(StepMixing):
    """Each example has a number. Its predicted number stands in place of probabilities, as one column."""

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def show(self, prediction: Any, classes: Sequence[str]) -> str:
        return repr(float(prediction))

    def scaled(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        return probabilities

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return super().evidence(labels, probabilities) / (labels.std() or 1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, 0]

    def beside(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> dict[str, float]:
        scores = {name: METRICS[name](labels, predictions) for name in ("pearson", "spearman") if name != metric}
        return scores | {"rmse": float(np.sqrt(np.square(labels - predictions).mean()))}
