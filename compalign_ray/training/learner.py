"""All that an executor knows of how a model is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.task import Evaluation, Task
from compalign_ray.training.lane import Work, finish, until_idle
from compalign_ray.training.lesson import Lesson
from compalign_ray.training.pace import Pace

WEIGHTS = "model/"
"""Starts the name of each of the model's own tensors in a checkpoint."""


@dataclass(frozen=True)
class Epoch:
    measures: dict[str, float]
    """The numbers to log, by their TensorBoard tag."""
    seconds: float
    dev: Evaluation | None
    """None if the model diverged."""


class Learner(ABC):
    revision: ClassVar[int] = 1
    """Part of the id of each trial that it fits. Raise it when the same parameters would give other numbers."""
    parameter_groups: ClassVar[tuple[type[Settings], ...]] = ()
    cross_validates: ClassVar[bool] = False
    """Whether it uses the folds that a small table's train split has."""

    def __init__(self, model: Model, task: Task) -> None:
        self.model = model
        self.task = task
        self.notes: list[str] = []
        """What the user should be told of how it runs. The run shows each sentence once."""

    @classmethod
    @abstractmethod
    def of(cls, model: Model, task: Batcher, recipe: Recipe, seed: int) -> Self:
        """Build the learner for one trial."""

    @classmethod
    def last_epoch(cls, recipe: Recipe) -> int | None:
        """Return the epoch after which the trial is fitted, or None if it can go on for as long as a study allows."""
        return None

    def take_lesson(self, lesson: Lesson) -> None:
        """Take what a teacher has made of some texts. Only a trial that names a lesson is given one."""
        raise NotImplementedError

    @abstractmethod
    def run_epoch(self, epoch: int) -> Work[Epoch]:
        """Do epoch 1, 2, … and score dev. The result depends only on the state before it, the seed and `epoch`.

        Other trials of the process take their turn at each yield.
        """

    def advance(self, epoch: int) -> Epoch:
        """Do all of `run_epoch` at once."""
        return finish(self.run_epoch(epoch))

    def repeat(self, epoch: int, chosen: Mapping[str, float]) -> bool:
        """Do an epoch of a refit, in which dev is part of train and decides nothing. Return False if it diverged.

        `chosen` has the measures of the best epoch of the trial that is refitted.
        """
        return self.advance(epoch).dev is not None

    def divide(self, parts: int) -> bool:
        """From now on, take each batch in so many parts, which need less memory and give the same step.

        Return False, and change nothing, if the learner cannot, or if half as many parts are already single examples.
        An epoch that was cut short has changed the weights, so `restore` the one before it.
        """
        return False

    @abstractmethod
    def time_epoch(self) -> float:
        """Estimate an epoch's seconds from a little of its work. The model is of no use afterwards."""

    def evaluate(self, split: str) -> Evaluation:
        return finish(self.scoring(split))

    def scoring(self, split: str) -> Work[Evaluation]:
        """Score a split, and give other trials their turn while the device works."""
        self.model.eval()
        pace = Pace(self.task.device, ahead=1)
        outputs = []
        for batch in self.task.batches(split, None):
            with torch.no_grad():
                outputs.append(self.model.predict(batch))
            yield from pace.keep()
        yield from until_idle(self.task.device)
        with torch.no_grad():
            return self.task.evaluate(split, outputs)

    def out_of_fold(self) -> dict[str, np.ndarray]:
        """Return per-example results for train, each from a fit that left the example out, if it has made such fits."""
        return {}

    def improves(self, dev: Evaluation, best_score: float, best_loss: float) -> bool:
        """Say whether `dev` beats the best epoch so far. Equal scores are decided by the loss."""
        return (dev.score, -dev.loss) > (best_score, -best_loss)

    @torch.no_grad()
    def diagnostics(self) -> dict[str, np.ndarray]:
        """Return what the model shows of its inside on one dev batch, for the report."""
        self.model.eval()
        batch = next(iter(self.task.batches("dev", np.random.default_rng(0))))
        return {name: value.cpu().contiguous().numpy() for name, value in self.model.pictures(batch).items()}

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that a checkpoint holds."""
        return self.model.state_dict(prefix=WEIGHTS)

    def snapshot(self) -> Callable[[], bytes]:
        """Copy the state, and return a function that makes a checkpoint of the copy. Any thread may call that.

        On a GPU the copy goes to pinned memory in order with the current stream's work, and only that function waits.
        """
        state = self.state()
        # cuDNN keeps an LSTM's weights in one buffer, and safetensors refuses tensors that share memory.
        copies = {name: value.to("cpu", non_blocking=True, copy=True) for name, value in state.items()}
        on_card = any(value.is_cuda for value in state.values())
        copied = torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True)) if on_card else None

        def checkpoint() -> bytes:
            if copied is not None:
                copied.synchronize()
            return safetensors.torch.save(copies)

        return checkpoint

    def dump(self) -> bytes:
        return self.snapshot()()

    def restore(self, checkpoint: bytes) -> None:
        stored = safetensors.torch.load(checkpoint)
        for name, value in self.state().items():
            value.copy_(stored[name])


def model_weights(checkpoint: bytes) -> dict[str, Tensor]:
    """Return the model's own `state_dict` from a checkpoint."""
    stored = safetensors.torch.load(checkpoint)
    return {name.removeprefix(WEIGHTS): value for name, value in stored.items() if name.startswith(WEIGHTS)}
