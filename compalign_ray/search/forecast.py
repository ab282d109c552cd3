"""How long a set of trials will take on a number of workers."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

EPOCH_SECONDS = 0.1
"""What an epoch costs beyond its work: the commit, and the scheduler's turn."""
TRIAL_SECONDS = 0.5
"""What building a trial's model costs."""
MARGIN = 1.05


@dataclass(frozen=True)
class Price:
    """What a cell's trials cost on one worker."""

    epoch_seconds: float
    test_epochs: float
    """The cost of scoring test and dev once, in epochs."""
    on_card: bool = False

    def training(self, epochs: float) -> float:
        return TRIAL_SECONDS + epochs * (MARGIN * self.epoch_seconds + EPOCH_SECONDS)

    def confirming(self, epochs: float) -> float:
        return self.training(epochs) + TRIAL_SECONDS + self.test_epochs * self.epoch_seconds


def scoring_epochs(examples: dict[str, int]) -> float:
    """Return the cost of scoring test and dev, in epochs. Scoring an example costs a third of training on it."""
    return (examples["test"] + examples["dev"]) / (3 * examples["train"] + examples["dev"])


def finish_time(queued: Iterable[tuple[str, float]], later: dict[str, Sequence[float]], slots: int) -> float:
    """Return when all work is done, if each job goes to the first free worker.

    `queued` has the cell and the seconds of each job that can start now, in order. `later` has each cell's jobs that
    start once its queued ones are done.
    """
    free = [0.0] * slots
    ready = dict.fromkeys(later, 0.0)
    for cell, seconds in queued:
        end = free[0] + seconds
        heapq.heapreplace(free, end)
        ready[cell] = max(ready.get(cell, 0.0), end)
    for cell in sorted(later, key=ready.__getitem__):
        for seconds in later[cell]:
            heapq.heapreplace(free, max(free[0], ready[cell]) + seconds)
    return max(free)
