"""The time that the student has: all that the other cells have left of the budget."""

import math
from dataclasses import dataclass

from compalign_ray.search.budget import ADD_UNTIL, STOP_AT
from compalign_ray.search.clock import Clock
from compalign_ray.search.forecast import TRIAL_SECONDS, closing_seconds


@dataclass(frozen=True)
class StudentTime:
    clock: Clock
    budget: float | None
    trials: int
    """The study's other trials, which the report's time depends on."""

    def until_end(self) -> float:
        """Return the seconds that work is planned for."""
        return self._until(ADD_UNTIL)

    def until_stop(self) -> float:
        """Return the seconds after which work is stopped. Work asks for this often, so it also stores the time."""
        if self.budget is not None:
            self.clock.save()
        return self._until(STOP_AT)

    def scoring_seconds(self, seeds: int) -> float:
        return self.clock.slowness() * seeds * TRIAL_SECONDS

    def _until(self, share: float) -> float:
        if self.budget is None:
            return math.inf
        return share * self.budget - self.clock.slowness() * closing_seconds(self.trials) - self.clock.now()
