"""Score a refitted model on the test split, so that its card states its own score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from compalign_ray.export.choosing import Choice
from compalign_ray.export.refitting import Refit
from compalign_ray.metrics import METRICS
from compalign_ray.report.calibration import Answers
from compalign_ray.tasks.mixing import Mixing


@dataclass(frozen=True)
class RefitScore:
    answers: Answers
    score: float
    beside: dict[str, float]

    def described(self) -> dict[str, Any]:
        """Return what `model.json` says of it."""
        return {"test_score": self.score, "test_beside": self.beside}


def score_refit(refit: Refit, choice: Choice, mixing: Mixing | None) -> RefitScore | None:
    """Return None if the test split was not scored: under folds, or before the study had scored it."""
    tests = [network.test for network in refit.networks if network.test]
    if not tests:
        return None
    if not (choice.trial.members and mixing):
        return RefitScore(Answers.of(tests[0].examples), tests[0].score, dict(tests[0].beside))
    mixture = choice.mixture(mixing)
    members = zip(tests, mixture["temperatures"], strict=True)
    scaled = [mixing.scaled(test.examples["probabilities"], temperature) for test, temperature in members]
    probabilities = np.tensordot(mixture["weights"], scaled, 1)
    labels, predictions = tests[0].examples["label"], mixing.decide(probabilities)
    metric = choice.snapshot.plan.metric
    score = float(METRICS[metric](labels, predictions))
    return RefitScore(Answers(labels, predictions, probabilities), score, mixing.beside(labels, predictions, metric))
