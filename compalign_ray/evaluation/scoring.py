"""Turn labels and the answers of several models into arrays over one list of classes, and score those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from compalign_ray.metrics import METRICS
from compalign_ray.report.statistics import ALPHA, Difference, Runs, holm
from compalign_ray.tasks.mixing import JOINER
from compalign_ray.tasks.multi_label import label_masks

NO_ANSWER = -1
"""In place of a class's number. It is never right, and is no class of its own."""


@dataclass(frozen=True)
class Sheet:
    """The true labels and each model's answers: as class numbers, as masks of (rows, classes), or as scores."""

    classes: list[str]
    truth: np.ndarray
    answers: dict[str, np.ndarray]
    groups: np.ndarray
    """Rows with the same number are resampled together."""

    def of_rows(self, kept: np.ndarray) -> Self:
        answers = {name: answer[kept] for name, answer in self.answers.items()}
        return replace(self, truth=self.truth[kept], answers=answers, groups=self.groups[kept])

    def masks(self, values: np.ndarray) -> np.ndarray:
        """Return labels or answers as masks, in which a row without an answer has no class."""
        return values if values.ndim == 2 else values[:, None] == np.arange(len(self.classes))

    def score(self, name: str, metric: str) -> float:
        return self._runs(name, metric).mean

    def comparisons(self, metric: str) -> list[dict[str, Any]]:
        """Test each later model against the first. An export is one fixed model, so only the rows are a sample."""
        first, *others = self.answers
        reference = self._runs(first, metric)
        if not others or not reference.testable:
            return []
        differences = [Difference.between(self._runs(name, metric), reference) for name in others]
        return [
            {
                "model": name,
                "reference": first,
                "examples": len(self.truth),
                "score": self.score(name, metric),
                "reference_score": reference.mean,
                "difference": difference.delta,
                "low": difference.interval[0],
                "high": difference.interval[1],
                "p": p,
                "resolved": p < ALPHA,
            }
            for name, difference, p in zip(others, differences, holm([each.p for each in differences]), strict=True)
        ]

    def class_counts(self, name: str) -> dict[str, tuple[int, int, int]]:
        """Count, for each class, a model's right answers, the true labels, and all its answers."""
        truth, answers = self.masks(self.truth), self.masks(self.answers[name])
        counts = zip(*(mask.sum(0).tolist() for mask in (truth & answers, truth, answers)), strict=True)
        return dict(zip(self.classes, counts, strict=True))

    def by_class(self, name: str) -> list[dict[str, Any]]:
        """Return a model's scores for each class that stands among the labels or its answers."""
        return [
            {
                "model": name,
                "class": label,
                "examples": support,
                "predicted": predicted,
                "precision": right / predicted if predicted else None,
                "recall": right / support if support else None,
                "f1": 2 * right / (support + predicted),
            }
            for label, (right, support, predicted) in self.class_counts(name).items()
            if support or predicted
        ]

    def _runs(self, name: str, metric: str) -> Runs:
        truth, answers = self.truth, self.answers[name]
        if METRICS[metric] is METRICS["macro-f1"]:  # whose sums by class have no place for NO_ANSWER
            truth, answers = self.masks(truth), self.masks(answers)
        groups = np.unique(self.groups, return_inverse=True)[1]
        return Runs(truth, answers[None], metric, deterministic=True, groups=groups)


def _class_numbers(labels: Sequence[str | None], classes: list[str], spellings: Mapping[str, str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([NO_ANSWER if label is None else numbers[spellings.get(label, label)] for label in labels])


def _class_masks(labels: Sequence[str | None], classes: list[str], spellings: Mapping[str, str]) -> np.ndarray:
    lists = (label.split(JOINER) if label else [] for label in labels)
    return label_masks([[spellings.get(name, name) for name in names] for names in lists], classes)


def _numbers(labels: Sequence[str | None], _classes: list[str], _spellings: Mapping[str, str]) -> np.ndarray:
    """A row without an answer gets the mean of the other answers, which claims nothing about it."""
    numbers = np.array(labels, float)
    missing = np.isnan(numbers)
    return np.where(missing, 0.0 if missing.all() else numbers[~missing].mean(), numbers)


ANSWER_ARRAYS = {"label": _class_numbers, "multi-label": _class_masks, "score": _numbers}
"""For each target, how the labels of `Predictions` become an array, given the classes and the map of spellings."""
