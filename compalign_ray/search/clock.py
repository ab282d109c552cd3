"""The time that a study under a budget has used, over all its runs."""

import time
from collections.abc import Callable

from compalign_ray.errors import CompalignError
from compalign_ray.store.study import Study

SAVE_SECONDS = 3.0
Stopwatch = Callable[[], float]
"""Gives the seconds since the command started."""


class OutOfTime(CompalignError):
    """Trials have to stop, so that the run can end within its budget."""


def stopwatch(already: float = 0.0) -> Stopwatch:
    start = time.monotonic() - already
    return lambda: time.monotonic() - start


class Clock:
    def __init__(self, this_run: Stopwatch, study: Study) -> None:
        self.this_run = this_run
        self.study = study
        self.earlier = 0.0
        self.saved = -SAVE_SECONDS

    def resume(self) -> None:
        """Count the time of the study's earlier runs too."""
        self.earlier = self.study.seconds_spent()

    def now(self) -> float:
        return self.earlier + self.this_run()

    def save(self, *, final: bool = False) -> None:
        """Store the time now and then, so that a run that is killed resumes with what is left."""
        if final or self.now() >= self.saved + SAVE_SECONDS:
            self.saved = self.now()
            self.study.write_seconds_spent(self.saved)
