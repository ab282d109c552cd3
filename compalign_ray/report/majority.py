"""The score of a constant answer, which a model has to beat to have learned anything."""

from dataclasses import dataclass

import numpy as np

from compalign_ray.metrics import METRICS

_MOST_LABELS = 10
"""The most labels that a constant answer is tried with."""


@dataclass(frozen=True)
class Majority:
    classes: list[str]
    """The commonest class of the test split or, where a text has several, as many of them as score best."""
    score: float


def majority_of(labels: np.ndarray, metric: str, names: list[str]) -> Majority | None:
    """Return the constant answer for a test split's labels, or None if they are numbers, spans or trees."""
    score = METRICS[metric]
    match score.compared(labels):
        case "classes" | "tags":
            commonest = np.bincount(labels)[: len(names)].argmax()
            return Majority([names[commonest]], score(labels, np.full_like(labels, commonest)))
        case "sets":
            order = np.argsort(-labels.sum(0), kind="stable")[:_MOST_LABELS]
            answers = []
            for count in range(1, len(order) + 1):
                constant = np.broadcast_to(np.isin(np.arange(len(names)), order[:count]), labels.shape)
                answers.append(Majority([names[number] for number in order[:count]], score(labels, constant)))
            return max(answers, key=lambda answer: answer.score)
    return None
