"""Scale an export's probabilities on dev."""

from dataclasses import dataclass
from typing import Any

from compalign_ray.report.calibration import Answers
from compalign_ray.tasks.mixing import Mixing


@dataclass(frozen=True)
class Calibration:
    temperature: float
    errors: dict[str, dict[str, float]]
    """The calibration error `before` and `after` the scaling, on dev and, if it has been scored, on test."""
    coverage: list[dict[str, str]]
    """The table of accuracy against coverage on dev."""

    def described(self) -> dict[str, Any]:
        """Return what `model.json` says of it."""
        return {"temperature": self.temperature, "calibration_error": self.errors}


def calibrate(mixing: Mixing, dev: Answers, test: Answers | None) -> Calibration:
    """Fit the temperature to the dev split. The test split is only measured."""
    splits = {"dev": dev, "test": test} if test else {"dev": dev}
    temperature = dev.temperature(mixing)
    scaled = {name: answers.scaled(mixing, temperature) for name, answers in splits.items()}
    errors = {
        name: {"before": answers.calibration_error(), "after": scaled[name].calibration_error()}
        for name, answers in splits.items()
    }
    return Calibration(temperature, errors, scaled["dev"].coverage_table())
