"""The trainer with the schedule that a pretrained encoder needs: a linear warm-up, and then a linear decay to zero."""

from dataclasses import dataclass
from typing import Self

from compalign_ray.models.base import Model
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, number, setting, whole
from compalign_ray.tasks.task import Task
from compalign_ray.training.trainer import Trainer, TrainerSettings


@dataclass(frozen=True, kw_only=True)
class ScheduleSettings(Settings):
    decay_epochs: int = setting(3, whole(1, 1000))
    """The rate reaches zero at the end of this epoch, which is therefore the trial's last."""
    warmup: float = setting(0.1, number(0, 0.9))
    """The share of all those steps in which the rate rises from zero."""


class FineTuner(Trainer):
    parameter_groups = (*Trainer.parameter_groups, ScheduleSettings)

    def __init__(
        self, model: Model, task: Task, settings: TrainerSettings, seed: int, schedule: ScheduleSettings
    ) -> None:
        super().__init__(model, task, settings, seed)
        self.schedule = schedule

    @classmethod
    def of(cls, model: Model, task: Task, recipe: Recipe, seed: int) -> Self:
        return cls(model, task, recipe.pick(TrainerSettings), seed, recipe.pick(ScheduleSettings))

    @classmethod
    def last_epoch(cls, recipe: Recipe) -> int:
        return recipe.pick(ScheduleSettings).decay_epochs

    def rate(self, epoch: int, step: int) -> float:
        # The middle of the step, as a share of all steps.
        done = (epoch - 1 + (step - 0.5) / self.task.steps("train")) / self.schedule.decay_epochs
        warmup = self.schedule.warmup
        share = done / warmup if done < warmup else (1 - done) / (1 - warmup)
        return share * super().rate(epoch, step)
