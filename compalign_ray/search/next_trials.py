"""Choose what a study under a budget runs next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from compalign_ray.search.allotment import Allotment, Claim, Rank, allot, contenders
from compalign_ray.search.forecast import Job, Workload
from compalign_ray.search.outlook import Outlook
from compalign_ray.search.rounds import next_round
from compalign_ray.store.records import Cell, Trial

LONG_SHOT = 2.0
"""A timing of a few steps may be this many times too high."""


def timing_of(trial: Trial) -> Trial:
    return replace(trial, id=f"timing-{trial.id}", stage="timing")


@dataclass(frozen=True)
class Limits:
    """The seconds from now by which work has to end."""

    challenge: float
    """Workers that would all be idle by then get work that may come to nothing."""
    add: float
    keep: float
    """For the confirm runs of a cell that has been started."""
    stop: float
    reserved: float = 0.0
    """The student's time, by which `challenge` and `add` have been brought forward."""


@dataclass(frozen=True, kw_only=True)
class NextTrials:
    """`allot` sets time aside for first trials and confirm runs. Further search trials get what that leaves.

    Confirm runs come last, the longest first, so that the cheap cells can search in whatever time is over.
    """

    outlook: Outlook
    under_way: Workload
    limits: Limits
    seats: int
    cells: Mapping[str, Cell]
    waiting: Mapping[str, Cell]
    """The cells that have not been started."""
    upcoming: Mapping[str, Trial]
    """The next trial of each cell that has one."""
    ranks: Mapping[str, Rank]
    secured: Mapping[str, int]
    """The most confirm runs that any winner of each cell has been given."""
    dev_examples: int

    def planned(self) -> list[Trial]:
        """Return trials that there is time for. While time is short, that is one, once a worker is free for it."""
        starts = [self.waiting[name].trials[0] for name in self.allotment.starts]
        last = [trial for trial in self._due if trial.cell not in self.upcoming]
        is_ample = all(self.allotment.seeds.get(claim.cell, math.inf) >= len(claim.seeds) for claim in self._claims)
        if is_ample and (together := starts + last + self._timings or self._round()):
            return together
        if (fit := self._first_fit()) or len(self.outlook.open) >= self.seats:
            return fit
        if (needed := starts + last + self._timings) or self._is_timing:
            return needed[:1]
        single = next((trial for trial in self._singles if self._have_time([trial])), None)
        return [single] if single else self._due[:1]

    def long_shot(self) -> list[Trial]:
        """Start a cell that nearly fits by its timed steps. Its first epoch will show whether it can go on."""
        prices = self.outlook.prices
        untried = [claim for claim in self._claims if claim.cell in self.waiting and not prices.has_epochs(claim.cell)]
        for claim in sorted(untried, key=lambda claim: (claim.rank, claim.seconds)) if self._would_idle else ():
            trial = self.waiting[claim.cell].trials[0]
            seconds = self._seconds + (self._reserved if claim.rank < Rank.OTHER else 0.0)
            if max(self.outlook.seconds(trial) / LONG_SHOT, prices.of(trial).training(1)) <= seconds:
                return [trial]
        return []

    def challenger(self) -> Trial | None:
        """Return one more trial for a confirmed cell, though it may win too late to be confirmed. Most lose."""
        for trial in self._singles if self._would_idle else ():
            due = self.outlook.due(self.cells[trial.cell])
            workload = self.under_way.plus([Job(trial.cell, self.outlook.seconds(trial, may_be_pruned=True))])
            if due is not None and all(map(self.outlook.is_asked, due)) and self._ends_in_time(workload):
                return trial
        return None

    @cached_property
    def allotment(self) -> Allotment:
        grace = self.limits.keep - self._seconds
        return allot(self.under_way, self._claims, self._leading, self._seconds, grace, self._reserved)

    @cached_property
    def _reserved(self) -> float:
        """The part of the student's time that the work under way has not taken."""
        return max(self.limits.add + self.limits.reserved - self._seconds, 0.0)

    @cached_property
    def _seconds(self) -> float:
        """When added work has to end. What ends no later than the work under way costs no time."""
        return min(max(self.limits.add, self.under_way.seconds()), self.limits.keep)

    @cached_property
    def _claims(self) -> list[Claim]:
        """The ordinary cells start cheapest first, so none of them claims time while one is being timed."""
        outlook = self.outlook
        claims = [Claim(name, self.ranks[name], outlook.seeds(cell)) for name, cell in self.cells.items()]
        for name, cell in self.waiting.items():
            if outlook.prices.knows(name) and not (self.ranks[name] is Rank.OTHER and self._is_timing):
                claims.append(outlook.first_claim(cell, self.ranks[name]))
        return claims

    @cached_property
    def _leading(self) -> list[str]:
        scores = {name: self.outlook.dev_score(cell) for name, cell in self.cells.items()}
        return contenders(scores, {name: len(cell.trials) for name, cell in self.cells.items()}, self.dev_examples)

    @cached_property
    def _is_timing(self) -> bool:
        return any(trial.stage == "timing" for trial in self.outlook.open.values())

    @cached_property
    def _timings(self) -> list[Trial]:
        """The timings of as many of the cells that have no price as there is time for."""
        timings = []
        workload = self.allotment.workload
        for name, cell in self.waiting.items():
            if (
                not self.outlook.prices.knows(name)
                and (timing := timing_of(cell.trials[0])).id not in self.outlook.open
            ):
                workload = workload.plus([Job(name, self.outlook.seconds(timing))])
                if workload.seconds() > self._seconds:
                    break
                timings.append(timing)
        return timings

    @cached_property
    def _due(self) -> list[Trial]:
        """The confirm runs and audits that could start and have been given time, the longest cell's first."""
        due = []
        for name, cell in self.cells.items():
            followers = self.outlook.due(cell) or []
            confirms = [trial for trial in followers if trial.stage == "confirm"]
            seeds = self.allotment.seeds[name]
            if seeds >= self.secured.get(name, 0):  # a new winner does not replace one that has more seeds
                granted = followers if seeds == len(confirms) else confirms[:seeds]
                due.append([trial for trial in granted if not self.outlook.is_asked(trial)])
        due.sort(key=lambda trials: -max(map(self.outlook.seconds, trials), default=0))
        return [trial for trials in due for trial in trials]

    @cached_property
    def _singles(self) -> list[Trial]:
        """The upcoming trials: first those of the cells that could still win, and of the ones that have fewest."""
        names = [name for name in dict.fromkeys([*self._leading, *self.cells]) if name in self.upcoming]
        names.sort(key=lambda name: (name not in self._leading, len(self.cells[name].trials)))
        return [self.upcoming[name] for name in names]

    @cached_property
    def _would_idle(self) -> bool:
        has_free_worker = len(self.outlook.open) < self.seats and not self._is_timing
        return has_free_worker and self.under_way.seconds() < self.limits.challenge

    def _round(self) -> list[Trial]:
        """Return a trial for each of the cells that have the fewest, if there is time for them all."""
        trials = next_round(self.cells, self.upcoming)
        return trials if not self._is_timing and self._have_time(trials) else []

    def _have_time(self, trials: list[Trial]) -> bool:
        """Say whether each could run to its end, win and be confirmed, beside all that has been allotted."""
        cells = (replace(self.cells[trial.cell], trials=[*self.cells[trial.cell].trials, trial]) for trial in trials)
        jobs = [Job(trial.cell, self.outlook.seconds(trial)) for trial in trials]
        return self._ends_in_time(
            self.allotment.workload.plus(jobs, {c.name: self.outlook.new_seeds(c) for c in cells})
        )

    def _ends_in_time(self, workload: Workload) -> bool:
        return workload.in_packs(self.seats).seconds() <= self._seconds

    def _first_fit(self) -> list[Trial]:
        """Make sure of a cell whose winner no longer has time for its seeds, by confirming its first trial's fit."""
        outlook = self.outlook
        for name, cell in self.cells.items():
            is_at_risk = not self.secured.get(name) and self.allotment.seeds[name] < outlook.snapshot.plan.seeds
            if is_at_risk and cell.trials[0].counts_as_seed and len(cell.trials) > 1:
                fit = outlook.snapshot.confirmations(replace(cell, trials=cell.trials[:1]))[:1]
                if fit and not outlook.is_asked(fit[0]) and outlook.seconds(fit[0]) <= self.limits.stop:
                    return fit
        return []
