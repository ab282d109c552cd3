"""How much work a student gets, and how much of a budget is kept for it."""

from dataclasses import dataclass
from typing import Self

from compalign_ray.space.schema import Space

BUDGET_SHARE = 0.18
MOST_RESERVED_SECONDS = 600
LESSON_SHARE = 0.35
"""The most of the student's time that its teacher may take."""
MOST_COPIES = 40_000
MOST_STEPS = 2500
LEAST_STEPS = 100
"""A budget that allows fewer gives no student, unless the full effort is as small."""
STEP_SECONDS = 0.03
"""About what a step takes on an idle core. A run times its own."""
PARALLEL_GAIN = 0.75
"""n threads do n to this power times the work of one."""
VARIATIONS: tuple[dict[str, float], ...] = ({}, {"dropout": 0.3}, {"lr": 2e-3}, {"lr": 6e-3})
"""What each search trial changes of the defaults."""


@dataclass(frozen=True)
class Effort:
    copies: int
    """The altered copies of training examples that the teacher answers."""
    steps: int

    @classmethod
    def full(cls, space: Space, examples: int) -> Self:
        """Return what a student gets without a budget. It grows with the work that the space asks of any cell."""
        read = space.asha.max_epochs * examples
        return cls(min(2 * read, MOST_COPIES), min(max(read // 8, 1), MOST_STEPS))


def reserved_seconds(space: Space) -> float:
    """Return the part of the budget that the other cells leave for the student."""
    return min(BUDGET_SHARE * space.budget, MOST_RESERVED_SECONDS) if space.budget and space.confirm.student else 0.0


def in_parallel(seconds: float, jobs: int, cores: int) -> float:
    """Return the wall time of so many jobs of `seconds` each."""
    return seconds * jobs / max(min(jobs, cores), 1) ** PARALLEL_GAIN


def expected_seconds(space: Space, examples: int, encoding_seconds: float, cores: int) -> float:
    """Estimate the wall time of a student with no budget, given the core seconds of encoding one text."""
    effort = Effort.full(space, examples)
    trials = min(space.samples, len(VARIATIONS))
    fits = trials + space.confirm.seeds - (trials == 1)
    teaching = in_parallel(effort.copies * encoding_seconds / cores, cores, cores)
    return teaching + in_parallel(effort.steps * STEP_SECONDS, fits, cores)
