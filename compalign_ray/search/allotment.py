"""Share out the time that is left among the cells' first trials and their confirm runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.search.forecast import Job, Workload

STANDARD_ERRORS = 2.0
TUNING_GAIN = 0.04
"""What further trials are taken to add to the dev score of a cell with one trial. With n trials it is an n-th."""


class Rank(IntEnum):
    """The order in which cells start when not all of them fit."""

    CONTROL = 0
    PROMISING = 1
    OTHER = 2


def rank_of(params: Params, *, is_reference: bool) -> Rank:
    """Rank a cell by its first trial. Where an encoder can be tuned, that is the likeliest to beat the controls."""
    entry = Recipe(params).entry
    if is_reference or entry.deterministic:
        return Rank.CONTROL
    return Rank.PROMISING if entry.inputs.fine_tunes else Rank.OTHER


def contenders(scores: Mapping[str, float | None], trials: Mapping[str, int], dev_examples: int) -> list[str]:
    """Return the cells that could still win: the best on dev first, and last those that have no score yet.

    A cell could win if noise on dev and further tuning together could make up its distance from the best.
    """
    known = {name: score for name, score in scores.items() if score is not None}
    best = max(known.values(), default=0.0)
    share = min(max(best, 0.05), 0.95)
    noise = STANDARD_ERRORS * math.sqrt(share * (1 - share) / max(dev_examples, 1))
    near = [name for name, score in known.items() if score + noise + TUNING_GAIN / trials[name] >= best]
    return sorted(near, key=lambda name: -known[name]) + [name for name in scores if name not in known]


@dataclass(frozen=True)
class Claim:
    """The time that a cell asks for."""

    cell: str
    rank: Rank
    seeds: Sequence[float]
    """The seconds of each of its confirm runs, or 0 for one that has been asked for."""
    first_trial: float | None = None
    """The seconds of its first trial, or None if the cell has been started."""

    @property
    def seconds(self) -> float:
        return (self.first_trial or 0.0) + sum(self.seeds)


@dataclass
class Allotment:
    workload: Workload
    """The work that was under way, with all that has been granted."""
    starts: list[str] = field(default_factory=list)
    """The cells to start, in order."""
    seeds: dict[str, int] = field(default_factory=dict)
    """How many confirm runs there is time for, in each cell that has been started or is to start."""

    def grant(self, claim: Claim, seeds: int, seconds: float) -> bool:
        """Give a cell so many confirm runs, and its first trial if it needs that, unless they would end too late."""
        jobs = claim.seeds[:seeds]
        first = [] if claim.first_trial is None or claim.cell in self.seeds else [Job(claim.cell, claim.first_trial)]
        workload = self.workload.plus(first, {claim.cell: jobs})
        costs_nothing = not first and not any(jobs[self.seeds.get(claim.cell, 0) :])
        if not costs_nothing and workload.seconds() > seconds:
            return False
        self.workload = workload
        self.starts += [claim.cell] if first else []
        self.seeds[claim.cell] = len(jobs)
        return True

    def grant_seeds(self, claim: Claim, seconds: float) -> None:
        """Give a cell as many more confirm runs as end in time."""
        for seeds in range(self.seeds[claim.cell] + 1, len(claim.seeds) + 1):
            if not self.grant(claim, seeds, seconds):
                return


def allot(
    under_way: Workload,
    claims: Sequence[Claim],
    leading: Sequence[str],
    seconds: float,
    grace: float = 0.0,
    reserved: float = 0.0,
) -> Allotment:
    """Grant what ends within `seconds`, in the order of what it adds to the result.

    The confirm runs of a cell that has been started may end `grace` seconds later. The first `reserved` of those
    are kept for the student. The first three steps may use them, and the other two may not.

    1. Every cell that has been started gets one confirm run.
    2. The controls and the promising cells start, cheapest first, with one confirm run each.
    3. Those, and the `leading` cells that could still win, get their other confirm runs.
    4. The other cells start, cheapest first, each with as many confirm runs as fit.
    5. The cells that cannot win get their other confirm runs.
    """
    waiting = sorted((c for c in claims if c.first_trial is not None), key=lambda claim: (claim.rank, claim.seconds))
    started = {claim.cell: claim for claim in claims if claim.first_trial is None}
    everything = Allotment(
        under_way.plus([Job(c.cell, c.first_trial or 0.0) for c in waiting], {c.cell: c.seeds for c in claims}),
        [claim.cell for claim in waiting],
        {claim.cell: len(claim.seeds) for claim in claims},
    )
    if everything.workload.seconds() <= seconds:
        return everything

    allotment = Allotment(under_way, seeds=dict.fromkeys(started, 0))
    ahead = [started.pop(name) for name in leading if name in started]
    for claim in (*ahead, *started.values()):
        allotment.grant(claim, 1, seconds + grace)
    ahead += [claim for claim in waiting if claim.rank < Rank.OTHER and allotment.grant(claim, 1, seconds + reserved)]
    for claim in ahead:
        allotment.grant_seeds(claim, seconds + (grace if claim.first_trial is None else reserved))
    for claim in waiting:
        if claim.rank is Rank.OTHER and allotment.grant(claim, 1, seconds):
            allotment.grant_seeds(claim, seconds)
    for claim in started.values():
        allotment.grant_seeds(claim, seconds + grace - reserved)
    return allotment
