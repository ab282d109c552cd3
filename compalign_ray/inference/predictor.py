"""From a model's probabilities to its answers, in one way on torch and on ONNX Runtime."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from compalign_ray.inference.predictions import Predictions, check_choices
from compalign_ray.inference.turns import in_turn
from compalign_ray.tasks.mixing import Mixing


class Predictor(ABC):
    """A classifier, or an ensemble, that says what it makes of whole rows. This class deals with all others."""

    description: dict[str, Any]
    """The content of `model.json`."""
    labels: list[str]
    columns: list[str]
    """The study's own names for its text, or its two texts."""
    mixing: Mixing
    predicts_labels: bool
    """Whether an answer is one label or several, and not a number."""

    @in_turn
    def answer(self, columns: list[list[str]], *, top: int | None = None, abstain: float | None = None) -> Predictions:
        """Answer each row, given a list of texts for each of the model's columns."""
        check_choices(top, abstain, has_labels=self.predicts_labels)
        count = len(columns[0])
        rows = [row for row in range(count) if all(column[row].strip() for column in columns)]
        labels: list[str | None] = [None] * count
        unknown = np.zeros(count, bool)
        if not rows:
            probabilities = np.full((count, len(self.labels)), np.nan, np.float32)
            return Predictions(labels, probabilities, self.labels, top, unknown=unknown)
        known, answers = self.vote([[column[row] for row in rows] for column in columns])
        unknown[rows] = ~self._knows([" ".join(self._clean(column[row]) for column in columns) for row in rows])
        if "temperature" in self.description:
            known = self.mixing.scaled(known, self.description["temperature"])
        probabilities = np.full((count, len(self.labels)), np.nan, known.dtype)
        probabilities[rows] = known[:, : len(self.labels)]  # a model of a number has no labels
        probabilities[unknown] = 1 / max(len(self.labels), 1)
        for row, answer in zip(rows, answers, strict=True):
            if not unknown[row]:
                labels[row] = self.mixing.show(answer, self.labels)
        return Predictions(labels, probabilities, self.labels, unknown=unknown).with_choices(top, abstain)

    @abstractmethod
    def vote(self, columns: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the unscaled probabilities and the answer for each row, none of whose texts is missing."""

    @abstractmethod
    def _clean(self, text: str) -> str:
        """Do to a text what reading the corpus did to the study's."""

    @abstractmethod
    def _knows(self, texts: list[str]) -> np.ndarray:
        """Say for each clean text whether it has a word that the model knows."""

    def _mixed(self, members: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return an ensemble's vote: the weighted mean of its members' calibrated probabilities, and its answers."""
        pairs = zip(members, self.description["temperatures"], strict=True)
        calibrated = [self.mixing.scaled(probabilities, temperature) for probabilities, temperature in pairs]
        probabilities = np.tensordot(self.description["weights"], calibrated, 1)
        return probabilities, self.mixing.decide(probabilities)
