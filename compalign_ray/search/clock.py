"""The time that a study under a budget has used, over all its runs."""

import time
from collections import deque
from collections.abc import Callable
from statistics import median

from compalign_ray.errors import CompalignError
from compalign_ray.store.study import Study

SAVE_SECONDS = 3.0
FIRST_PROBE_SECONDS = 0.1
PROBE_SECONDS = 0.03
PROBE_EVERY_SECONDS = 3.0
Stopwatch = Callable[[], float]
"""Gives the seconds since the command started."""


class OutOfTime(CompalignError):
    """Trials have to stop, so that the run can end within its budget."""


def stopwatch(already: float = 0.0) -> Stopwatch:
    start = time.monotonic() - already
    return lambda: time.monotonic() - start


def slowness(watch: Stopwatch, cpu_seconds: float = FIRST_PROBE_SECONDS) -> float:
    """Compute for a moment, and return how many times as long that took as it would on a core of its own."""
    start, cpu_start = watch(), time.thread_time()
    while (used := time.thread_time() - cpu_start) < cpu_seconds:
        sum(range(1000))
    return max((watch() - start) / used, 1.0)


class Clock:
    def __init__(self, this_run: Stopwatch, study: Study) -> None:
        self.this_run = this_run
        self.study = study
        self.earlier = 0.0
        self.saved = -SAVE_SECONDS
        self.first_probe: float | None = None
        self.probes: deque[float] = deque(maxlen=5)
        self.next_probe = 0.0

    def resume(self) -> None:
        """Count the time of the study's earlier runs too."""
        self.earlier = self.study.seconds_spent()

    def now(self) -> float:
        return self.earlier + self.this_run()

    def slowness(self) -> float:
        """Return how many times as long this process's work takes because of other programs.

        The first call has to come before any worker starts. Later probes also meet the run's own workers, which add
        one to the result on a shared core, and about double it under a shared quota. So the first probe stands for
        as long as it lies between those two readings.
        """
        if self.first_probe is None:
            self.first_probe = slowness(self.this_run)
            self.next_probe = time.monotonic() + PROBE_EVERY_SECONDS
        elif time.monotonic() >= self.next_probe:
            self.probes.append(slowness(self.this_run, PROBE_SECONDS))
            self.next_probe = time.monotonic() + PROBE_EVERY_SECONDS
        if not self.probes:
            return self.first_probe
        lately = median(self.probes)
        return max(min(self.first_probe, lately - 1), lately / 2, 1.0)

    def save(self, *, final: bool = False) -> None:
        """Store the time now and then, so that a run that is killed resumes with what is left."""
        if final or self.now() >= self.saved + SAVE_SECONDS:
            self.saved = self.now()
            self.study.write_seconds_spent(self.saved)
