"""The learner of every network. It knows a `Task` and a `Model`, and nothing of words, trees or consensus."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, choice, flag, number, or_none, setting
from compalign_ray.tasks.settings import BatchSettings
from compalign_ray.tasks.task import Evaluation, Task
from compalign_ray.training.averaging import WeightAverage
from compalign_ray.training.captured import DEVICE_TYPES, CapturedSteps, Step
from compalign_ray.training.lane import Work, finish, seed_generators, until_idle
from compalign_ray.training.learner import Epoch, Learner
from compalign_ray.training.optimizer import OPTIMIZERS
from compalign_ray.training.pace import Pace
from compalign_ray.training.update import Measures, Update

CHECK_EVERY = 50
"""Batches between looks at the loss for divergence."""
STEPS_AHEAD = 8
"""The host enqueues at most so many steps that a GPU has not finished."""
TIMED_STEPS = (6, 40)
TIMED_SECONDS = 1.5
"""An epoch is priced from at least and at most so many steps, and between those from as many as take this long."""


@dataclass(frozen=True, kw_only=True)
class TrainerSettings(Settings):
    lr: float = setting(1e-3, number(1e-12, 1e30))
    lr_decay: float = setting(1.0, number(0.01, 1))
    """Each epoch's rate over the one before. No schedule may depend on `max_epochs`, which can be raised."""
    weight_decay: float = setting(0.0, number(0, 10))
    clip: float | None = setting(None, or_none(number(1e-6, 1e6)), revision=2)
    select: str = setting("score", choice("score", "loss"))
    optimizer: str = setting("adamw", choice(*OPTIMIZERS), added=True)
    average_weights: bool = setting(False, flag, added=True)


class Trainer(Learner):
    parameter_groups: ClassVar[tuple[type[Settings], ...]] = (BatchSettings, TrainerSettings)

    def __init__(self, model: Model, task: Task, settings: TrainerSettings, seed: int) -> None:
        super().__init__(model, task)
        self.settings = settings
        self.seed = seed
        self.phases = model.phases()
        self.update = Update(self.phases, settings.weight_decay, settings.clip, settings.optimizer)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.average = WeightAverage(trained if settings.average_weights else [])
        self.captured: CapturedSteps | None = None
        self.lr = settings.lr
        self.divided = False

    @classmethod
    def of(cls, model: Model, task: Task, recipe: Recipe, seed: int) -> Self:
        return cls(model, task, recipe.pick(TrainerSettings), seed)

    def run_epoch(self, epoch: int) -> Work[Epoch]:
        start = time.perf_counter()
        yield from self._capture()
        # Each epoch seeds itself, so a checkpoint needs no generator's state.
        rng = np.random.default_rng([self.seed, epoch])
        seed_generators(int(rng.integers(2**63)), self.task.device)
        torch.set_flush_denormal(True)
        self.model.train()
        self.average.start(epoch)
        log: dict[str, list[Tensor]] = defaultdict(list)
        pace = Pace(self.task.device, STEPS_AHEAD)
        finite: Tensor | bool = True
        for count, step in enumerate(self._steps(rng), start=1):
            self.lr = self.rate(epoch, count)
            latest = step(self.lr)
            self.average.add(count)
            for name, value in latest.items():
                log[name].append(value)
            if count % CHECK_EVERY == 0 and latest:
                finite = torch.stack(list(latest.values())).isfinite().all().to("cpu", non_blocking=True)
            yield from pace.keep()
            # The answer is read once it has surely arrived.
            if count % CHECK_EVERY == pace.ahead and not finite:
                break
        self.average.swap()
        yield from until_idle(self.task.device)
        measures = {name: torch.stack(values).mean().item() for name, values in log.items()}
        seconds = time.perf_counter() - start
        dev = (yield from self.scoring("dev")) if all(map(math.isfinite, measures.values())) else None
        if dev and not math.isfinite(dev.score + dev.loss):
            dev = None
        return Epoch({name: value for name, value in measures.items() if math.isfinite(value)}, seconds, dev)

    def divide(self, parts: int) -> bool:
        if not self.task.divide(parts):
            return False
        self.divided = parts > 1
        self.captured = None
        self.model.zero_grad()  # A step that ran out of memory leaves some of its gradients behind.
        return True

    def _capture(self) -> Work[None]:
        """Start to use captured steps, if the model and the device allow it and that is not yet done."""
        if self.captured or self.divided or not self.model.capturable or self.task.device.type not in DEVICE_TYPES:
            return
        captured = CapturedSteps(self.model, self.task, self.update, self.notes)
        yield from captured.start()
        self.captured = captured

    def _steps(self, rng: np.random.Generator) -> Iterator[Step]:
        """Yield the step on each training batch of an epoch."""
        if self.divided:
            for parts in self.task.batches_in_parts("train", rng):
                yield partial(self._eager_step, parts)
        elif captured := self.captured:
            for batch in self.task.host_batches(rng):
                yield captured.step_for(batch) or partial(self._eager_step, [self.task.on_device(batch)])
        else:
            for batch in self.task.batches("train", rng):
                yield partial(self._eager_step, [batch])

    def _eager_step(self, parts: Sequence[object], lr: float) -> Measures:
        return self.update(parts, self.update.rates(lr))

    def rate(self, epoch: int, step: int) -> float:
        """Return the learning rate of an epoch's step. Both count from 1."""
        return self.settings.lr * self.settings.lr_decay ** (epoch - 1)

    def step(self, *parts: object) -> Measures:
        """Take the eager step on one batch, which is given whole or in parts, at the latest learning rate."""
        return self._eager_step(parts, self.lr)

    def improves(self, dev: Evaluation, best_score: float, best_loss: float) -> bool:
        if self.settings.select == "loss":
            return dev.loss < best_loss
        return super().improves(dev, best_score, best_loss)

    def state(self) -> dict[str, Tensor]:
        return super().state() | self.update.state() | self.average.state()

    def time_epoch(self) -> float:
        least, most = TIMED_STEPS
        seconds: list[float] = []
        finish(self._capture())
        for step in islice(self._steps(np.random.default_rng(0)), most):
            finish(until_idle(self.task.device))  # A new shape's warm-up is no part of an epoch's price.
            start = time.perf_counter()
            step(self.lr)
            finish(until_idle(self.task.device))
            seconds.append(time.perf_counter() - start)
            if len(seconds) >= least and sum(seconds[1:]) > TIMED_SECONDS:
                break
        # The first steps also load kernels and claim memory. Scoring a batch takes about a quarter of a step.
        # On a busy machine only some steps have to wait for a core, so a median would hide the wait.
        return fmean(seconds[len(seconds) // 3 :]) * (self.task.steps("train") + self.task.steps("dev") / 4)
