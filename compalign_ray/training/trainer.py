"""The learner of every network. It knows a `Task` and a `Model`, and nothing of words, trees or consensus."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, choice, number, or_none, setting
from compalign_ray.tasks.settings import BatchSettings
from compalign_ray.tasks.task import Evaluation, Task
from compalign_ray.training.accumulation import backward, backward_in_parts
from compalign_ray.training.lane import Work, seed_generators, until_idle
from compalign_ray.training.learner import Epoch, Learner
from compalign_ray.training.optimizer import AdamW

CHECK_EVERY = 50
"""Batches between looks at the loss for divergence. Each look waits for the GPU."""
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


class Trainer(Learner):
    parameter_groups: ClassVar[tuple[type[Settings], ...]] = (BatchSettings, TrainerSettings)

    def __init__(self, model: Model, task: Task, settings: TrainerSettings, seed: int) -> None:
        super().__init__(model, task)
        self.settings = settings
        self.seed = seed
        self.phases = model.phases()
        self.optimizers = [AdamW(phase.parameters, settings.weight_decay) for phase in self.phases]
        self.lr = settings.lr
        self.divided = False

    @classmethod
    def of(cls, model: Model, task: Task, recipe: Recipe, seed: int) -> Self:
        return cls(model, task, recipe.pick(TrainerSettings), seed)

    def run_epoch(self, epoch: int) -> Work[Epoch]:
        # Each epoch seeds itself, so a checkpoint needs no generator's state.
        rng = np.random.default_rng([self.seed, epoch])
        seed_generators(int(rng.integers(2**63)), self.task.device)
        torch.set_flush_denormal(True)
        self.model.train()
        start = time.perf_counter()
        log: dict[str, list[Tensor]] = defaultdict(list)
        for step, parts in enumerate(self._training_batches(rng), start=1):
            self.lr = self.rate(epoch, step)
            latest = self.step(*parts)
            for name, value in latest.items():
                log[name].append(value)
            if step % CHECK_EVERY == 0 and latest and not torch.stack(list(latest.values())).isfinite().all():
                break
            yield
        yield from until_idle(self.task.device)
        measures = {name: torch.stack(values).mean().item() for name, values in log.items()}
        seconds = time.perf_counter() - start
        dev = self.evaluate("dev") if all(map(math.isfinite, measures.values())) else None
        if dev and not math.isfinite(dev.score + dev.loss):
            dev = None
        return Epoch({name: value for name, value in measures.items() if math.isfinite(value)}, seconds, dev)

    def divide(self, parts: int) -> bool:
        if not self.task.divide(parts):
            return False
        self.divided = parts > 1
        self.model.zero_grad()  # A step that ran out of memory leaves some of its gradients behind.
        return True

    def _training_batches(self, rng: np.random.Generator) -> Iterable[Sequence[object]]:
        """Yield each batch as its parts."""
        if self.divided:
            return self.task.batches_in_parts("train", rng)
        return ([batch] for batch in self.task.batches("train", rng))

    def rate(self, epoch: int, step: int) -> float:
        """Return the learning rate of an epoch's step. Both count from 1."""
        return self.settings.lr * self.settings.lr_decay ** (epoch - 1)

    def step(self, *parts: object) -> dict[str, Tensor]:
        """Take each phase's step on one batch, which is given whole or in parts."""
        measures: dict[str, Tensor] = {}
        for phase, optimizer in zip(self.phases, self.optimizers, strict=True):
            measures |= backward(phase, parts[0]) if len(parts) == 1 else backward_in_parts(phase, parts)
            if self.settings.clip is not None:
                torch.nn.utils.clip_grad_norm_(phase.parameters, self.settings.clip)
            optimizer.step(self.lr * phase.lr_scale)
            # A phase may hand its last part's graph to the next, which frees it soonest by starting with that part.
            parts = parts[::-1]
        return measures

    def improves(self, dev: Evaluation, best_score: float, best_loss: float) -> bool:
        if self.settings.select == "loss":
            return dev.loss < best_loss
        return super().improves(dev, best_score, best_loss)

    def state(self) -> dict[str, Tensor]:
        tensors = super().state()
        for phase, optimizer in zip(self.phases, self.optimizers, strict=True):
            tensors |= {f"optimizer/{phase.name}/{name}": value for name, value in optimizer.state().items()}
        return tensors

    def time_epoch(self) -> float:
        least, most = TIMED_STEPS
        seconds: list[float] = []
        for parts in islice(self._training_batches(np.random.default_rng(0)), most):
            start = time.perf_counter()
            for value in self.step(*parts).values():
                value.item()  # which waits for a GPU
            seconds.append(time.perf_counter() - start)
            if len(seconds) >= least and sum(seconds[1:]) > TIMED_SECONDS:
                break
        # The first steps also load kernels and claim memory. Scoring a batch takes about a quarter of a step.
        return median(seconds[len(seconds) // 3 :]) * (self.task.steps("train") + self.task.steps("dev") / 4)
