"""How far a classifier's probabilities can be trusted, and the temperature that makes them honest."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compalign_ray.report.numbers import score_text
from compalign_ray.store.trial_files import DEV, OUT_OF_FOLD
from compalign_ray.tasks.mixing import Mixing

BINS = 15
THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TEMPERATURES = (0.05, 20.0)


def best_temperature(mixing: Mixing, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the temperature with the least loss, as if one more example, of median confidence, had been wrong.

    Without that example, a small split with no mistake would push every probability to 0 or 1.
    """
    from scipy.optimize import minimize_scalar

    median = probabilities[[np.argsort(probabilities.max(1))[len(labels) // 2]]]
    labels = np.concatenate([labels, mixing.mistake(median)])
    probabilities = np.concatenate([probabilities, median])

    def loss(log: float) -> float:
        return mixing.loss(mixing.evidence(labels, mixing.scaled(probabilities, math.exp(log))))

    return math.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), options={"xatol": 0.01}).x)


@dataclass(frozen=True)
class Answers:
    """A model's answers on one split. Labels and predictions are class numbers, or masks of any number of labels."""

    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Self:
        """Take them from a trial's stored arrays."""
        return cls(*(arrays[prefix + name] for name in ("label", "prediction", "probabilities")))

    @classmethod
    def held_out(cls, trials: Iterable[Mapping[str, np.ndarray]]) -> Self:
        """Join some trials' answers on dev and, where they were cross-validated, on train."""
        parts = [
            cls.of(arrays, prefix) for arrays in trials for prefix in (DEV, OUT_OF_FOLD) if f"{prefix}label" in arrays
        ]
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def are_sets(self) -> bool:
        return self.labels.ndim == 2

    def temperature(self, mixing: Mixing) -> float:
        return best_temperature(mixing, self.labels, self.probabilities)

    def scaled(self, mixing: Mixing, temperature: float) -> Self:
        return replace(self, probabilities=mixing.scaled(self.probabilities, temperature))

    def calibration_error(self) -> float:
        """Return the expected calibration error over bins of equal width (Guo et al. 2017).

        It judges the best probability of each example or, where examples have sets of labels, that of every label.
        """
        if self.are_sets:
            claimed = self.probabilities.ravel()
            true = self.labels.ravel()
        else:
            claimed = self.probabilities.max(1)
            true = self.probabilities.argmax(1) == self.labels
        bins = np.ceil(claimed * BINS).astype(int).clip(1, BINS)
        return float(np.abs(np.bincount(bins, claimed - true)).sum() / len(claimed))

    def coverage_table(self) -> list[dict[str, str]]:
        """Return, for some values of `predict --abstain`, the share of examples answered and the accuracy on those."""
        right = (self.predictions == self.labels).reshape(len(self.labels), -1).all(1)
        best = self.probabilities.max(1)
        rows = []
        for threshold in THRESHOLDS:
            answered = best >= threshold
            if answered.any():
                rows.append(
                    {
                        "--abstain": f"{threshold:g}",
                        "answered": f"{answered.sum():,}",
                        "coverage": f"{answered.mean():.1%}",
                        "all labels right" if self.are_sets else "accuracy": score_text(right[answered].mean()),
                    }
                )
        return rows
