"""A budget's real plan and the real rungs, on workers that only let simulated time pass."""

import math
import random
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace

from compalign_ray.search.budget import BudgetPlan, Setting
from compalign_ray.search.clock import OutOfTime
from compalign_ray.search.forecast import EPOCH_SECONDS, TRIAL_SECONDS, closing_seconds
from compalign_ray.search.rungs import Rungs
from compalign_ray.store import records
from compalign_ray.store.records import Cell, EpochRecord, History, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot

EPOCHS = 4
SEEDS = 3
SCORING_EPOCHS = 1 / 15.5
EXAMPLES = {"train": 5000, "dev": 500, "test": 500}


@dataclass(frozen=True)
class Model:
    name: str
    epoch_seconds: float
    """On an idle machine."""
    score: float = 0.8
    error: float = 1.0
    """What its timed steps suggest, as a multiple of the truth."""

    @property
    def epochs(self):
        return 1 if self.name == "ngram-linear" else EPOCHS


class _Draws:
    views = ()

    def __init__(self, cell, model):
        self.cell = cell
        self.model = model
        self.count = 0

    def first(self, earlier):
        return [self.next([], None)]

    def next(self, trials, snapshot):
        is_convex = self.model.epochs == 1
        if is_convex and self.count:
            return None
        self.count += 1
        params = {"model": self.model.name, "preprocess": "plain", "lr": self.count}
        last_epoch = 1 if is_convex else None
        return Trial(f"{self.cell}.{self.count}", self.cell, params, self.count, "search", None, last_epoch, is_convex)


@dataclass
class _Step:
    """An epoch, a test or a timing that is under way. Its work is in seconds of an idle machine."""

    trial: Trial
    work: float
    own_share: float
    """The part of the work that an epoch's record counts."""
    seconds: float = 0.0


class Machine:
    """`loads` gives how many times as long work takes, from each share of the budget on."""

    def __init__(self, models, budget, *, slots=2, pack=1, loads=((0, 1),), seed=0, reserved=0.0):
        self.models = {f"{model.name} {number}": model for number, model in enumerate(models)}
        self.budget, self.slots, self.seats, self.loads = budget, slots, slots * pack, loads
        self.random = random.Random(seed)
        self.now = 0.0
        draws = {name: _Draws(name, model) for name, model in self.models.items()}
        first = next(iter(draws))
        cells = [Cell(name, {}, [_Draws(name, self.models[name]).next([], None)], first) for name in draws]
        cells[0] = replace(cells[0], reference=None)
        record = PlanRecord("", [], cells, EPOCHS, [2], 2, 0, SEEDS, "accuracy", [], {}, [], True, budget)
        clock = SimpleNamespace(now=lambda: self.now, slowness=self.load, save=lambda: None)
        self.plan = BudgetPlan(
            record, draws, {}, Setting(clock, EXAMPLES, lambda trials: {}, reserved_seconds=reserved)
        )
        self.snapshot = Snapshot(record, {})
        self.rungs = Rungs([2], 2)
        self.queue, self.running = deque(), []

    def load(self):
        return [load for share, load in self.loads if share * self.budget <= self.now][-1]

    def run(self):
        """Return the study as the run leaves it. Afterwards, `now` is when its report has been written."""
        plan = self.plan
        control, model = next(iter(self.models.items()))
        plan.admit(control, model.epoch_seconds * self.load())
        plan.slots, plan.seats = self.slots, self.seats
        self.queue += plan.first(self.snapshot) + plan.start(self.snapshot, {})
        with suppress(OutOfTime):
            while self.running or plan.may_grow():
                self._let_time_pass()
                self.queue += plan.review(self.snapshot)
                plan.seconds_left()
        plan.close(self.snapshot)
        self.now += self.load() * closing_seconds(sum(len(cell.trials) + SEEDS for cell in plan.record.cells))
        return replace(self.snapshot, plan=plan.record)

    def _let_time_pass(self):
        self.queue = deque(filter(self.plan.wants, self.queue))
        while self.queue and len(self.running) < self.seats:
            self.running.append(self._step(self.queue.popleft(), TRIAL_SECONDS))
        assert self.running, "the plan waits for trials that nobody runs"
        share, load = min(self.slots / len(self.running), 1), self.load()
        seconds = min(self.budget / 100, min(step.work for step in self.running) * load / share)
        self.now += seconds
        for step in list(self.running):
            step.work -= seconds * share / load
            step.seconds += seconds * share
            if step.work < 1e-9:
                self.running.remove(step)
                self._end(step)

    def _step(self, trial, overhead):
        model = self.models[trial.cell]
        own = model.epoch_seconds * self.random.uniform(0.9, 1.1)
        if trial.stage == "timing":
            own = min(own, 1)
        elif trial.adopts_fit or self.snapshot.history(trial).trained(trial, EPOCHS):
            own, overhead = SCORING_EPOCHS * own, overhead + TRIAL_SECONDS
        work = own + overhead + EPOCH_SECONDS
        return _Step(trial, work, own / work)

    def _end(self, step):
        trial, model, plan = step.trial, self.models[step.trial.cell], self.plan
        if trial.stage == "timing":
            self.queue += plan.priced(self.snapshot, trial, model.epoch_seconds * model.error * self.load())
            return
        history = self.snapshot.histories[trial.repeats] if trial.adopts_fit else self.snapshot.history(trial)
        if history.trained(trial, EPOCHS):
            history = replace(history, test=records.TestRecord(model.score, 0.0, ""))
        else:
            epoch = len(history.epochs) + 1
            score = model.score + random.Random(trial.id).uniform(-0.01, 0.01)
            seconds = step.own_share * step.seconds
            record = EpochRecord(epoch, {}, score, 0.0, False, epoch, "", "", seconds, seconds, math.nan, "")
            passes = trial.stage != "search" or self.rungs.record(trial.cell, epoch, (score, 0.0))
            history = History([*history.epochs, record], pruned=not passes)
        self.snapshot.histories[trial.id] = history
        if history.settled(trial, EPOCHS):
            self.queue += plan.after(self.snapshot, trial)
            return
        self.queue += plan.review(self.snapshot)
        if plan.wants(trial):
            self.running.append(self._step(trial, 0))
