"""How long a set of trials will take on a number of workers."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, Self

EPOCH_SECONDS = 0.1
"""What an epoch costs beyond its work: the commit, and the scheduler's turn."""
TRIAL_SECONDS = 0.5
"""What building a trial's model costs."""
MARGIN = 1.05
CLOSING_SECONDS = 4.0
CLOSING_TRIAL_SECONDS = 0.02
"""On an idle machine, the ensemble, the statistics and the report take the first, and the second for each trial."""
ENCODER_START_SECONDS = 8
"""The workers that encode are started apart from those that train."""
BUSY_SHARE = 0.75
"""How much of the time the workers of a short search have a trial."""


def is_worth_starting(start_seconds: float, seconds: float, cores: int) -> bool:
    """Say whether a local Ray's workers get more done in what is left of `seconds` than one process does in all."""
    return (seconds - start_seconds) * BUSY_SHARE * max(cores, 2) >= seconds


def closing_seconds(trials: int) -> float:
    return CLOSING_SECONDS + CLOSING_TRIAL_SECONDS * trials


@dataclass(frozen=True)
class Price:
    """What a cell's trials cost on one worker."""

    epoch_seconds: float
    test_epochs: float
    """The cost of scoring test and dev once, in epochs."""
    on_card: bool = False
    lag: float = 1.0
    """How many times as long as usual it takes to build a model and to commit an epoch."""

    def training(self, epochs: float) -> float:
        return self.lag * (TRIAL_SECONDS + epochs * EPOCH_SECONDS) + epochs * MARGIN * self.epoch_seconds

    def confirming(self, epochs: float) -> float:
        return self.training(epochs) + self.lag * TRIAL_SECONDS + self.test_epochs * self.epoch_seconds


def scoring_epochs(examples: dict[str, int]) -> float:
    """Return the cost of scoring test and dev, in epochs. Scoring an example costs a third of training on it."""
    return (examples["test"] + examples["dev"]) / (3 * examples["train"] + examples["dev"])


class Job(NamedTuple):
    cell: str
    seconds: float
    is_awaited: bool = True
    """Whether its cell's later jobs wait for it."""


@dataclass(frozen=True)
class Workload:
    slots: int
    queued: Sequence[Job] = ()
    """The jobs that can start now, in order."""
    later: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The seconds of each cell's jobs that start once its queued ones are done."""
    widths: Mapping[str, int] = field(default_factory=dict)
    """For a cell whose jobs ask for more than others, how many of the slots each fills."""

    def plus(self, queued: Iterable[Job] = (), later: Mapping[str, Sequence[float]] | None = None) -> Self:
        """Return the workload with more jobs in its queue, and with other later jobs for some cells."""
        return replace(self, queued=[*self.queued, *queued], later={**self.later, **(later or {})})

    def in_packs(self, seats: int) -> Self:
        """Return the workload as it goes in packs, where more jobs run at once and each takes longer."""
        jobs = len(self.queued) + sum(map(bool, chain.from_iterable(self.later.values())))
        seats = max(min(seats, jobs), self.slots)
        pack = seats / self.slots
        queued = [job._replace(seconds=pack * job.seconds) for job in self.queued]
        later = {cell: [pack * seconds for seconds in jobs] for cell, jobs in self.later.items()}
        return replace(self, slots=seats, queued=queued, later=later)

    def seconds(self) -> float:
        """Return when all is done, if each job goes to the first free worker, and the longest later jobs go first."""
        free = [0.0] * self.slots
        ready: dict[str, float] = defaultdict(float)

        def run(cell: str, seconds: float, earliest: float = 0.0) -> float:
            for _ in range(max(self.widths.get(cell, 1), 1)):
                end = max(free[0], earliest) + seconds
                heapq.heapreplace(free, end)
            return end

        for job in self.queued:
            end = run(job.cell, job.seconds)
            if job.is_awaited:
                ready[job.cell] = max(ready[job.cell], end)
        for cell in sorted(self.later, key=lambda cell: (ready[cell], -max(self.later[cell], default=0))):
            for seconds in filter(None, self.later[cell]):
                run(cell, seconds, ready[cell])
        return max(free)
