"""The trainer with the schedule that a pretrained encoder needs: a linear warm-up, and then a linear decay to zero."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import torch

from compalign_ray.models.base import Model
from compalign_ray.models.fine_tuned import FineTuned
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, number, or_none, setting, whole
from compalign_ray.tasks.task import Task
from compalign_ray.training.lane import Work
from compalign_ray.training.learner import Epoch
from compalign_ray.training.trainer import Trainer, TrainerSettings

SMALL_WIDTH = 384
SMALL_RATE = 1e-4
RATE_LIMITS = (1e-5, 3e-4)


def usual_rate(width: int) -> float:
    """Return the peak learning rate that suits an encoder of this width. It falls with the width's square.

    Example:
        >>> [f"{usual_rate(width):.1e}" for width in (128, 384, 768, 1024)]
        ['3.0e-04', '1.0e-04', '2.5e-05', '1.4e-05']
    """
    lowest, highest = RATE_LIMITS
    return min(max(SMALL_RATE * (SMALL_WIDTH / width) ** 2, lowest), highest)


@dataclass(frozen=True, kw_only=True)
class ScheduleSettings(Settings):
    lr: float | None = setting(None, or_none(TrainerSettings.parameters()["lr"].check))
    """The peak rate. None is `lr_factor` times the usual rate of the widest encoder."""
    lr_factor: float = setting(1.0, number(1e-3, 1e3), applies=lambda params: params["lr"] is None)
    decay_epochs: int = setting(3, whole(1, 1000))
    """The rate reaches zero at the end of this epoch, which is therefore the trial's last."""
    warmup: float = setting(0.1, number(0, 0.9))
    """The share of all those steps in which the rate rises from zero."""


class FineTuner(Trainer):
    parameter_groups = (*Trainer.parameter_groups, ScheduleSettings)
    model: FineTuned

    def __init__(
        self, model: Model, task: Task, settings: TrainerSettings, seed: int, schedule: ScheduleSettings
    ) -> None:
        super().__init__(model, task, settings, seed)
        self.schedule = schedule

    @classmethod
    def of(cls, model: Model, task: Task, recipe: Recipe, seed: int) -> Self:
        schedule = recipe.pick(ScheduleSettings)
        width = max(encoder.layer_width for encoder in cast(FineTuned, model).encoders)
        peak = schedule.lr or schedule.lr_factor * usual_rate(width)
        return cls(model, task, replace(recipe.pick(TrainerSettings), lr=peak), seed, schedule)

    @classmethod
    def last_epoch(cls, recipe: Recipe) -> int:
        return recipe.pick(ScheduleSettings).decay_epochs

    def run_epoch(self, epoch: int) -> Work[Epoch]:
        start = time.perf_counter()
        torch.set_flush_denormal(True)  # as in the epoch itself, whatever ran before
        yield from self.model.before_epoch(epoch, partial(self.task.batches, "train", None))
        seconds = time.perf_counter() - start
        result = yield from super().run_epoch(epoch)
        return replace(result, seconds=seconds + result.seconds)

    def rate(self, epoch: int, step: int) -> float:
        # The middle of the step, as a share of all steps.
        done = (epoch - 1 + (step - 0.5) / self.task.steps("train")) / self.schedule.decay_epochs
        warmup = self.schedule.warmup
        share = done / warmup if done < warmup else (1 - done) / (1 - warmup)
        return share * super().rate(epoch, step)
