"""The student's learner. It takes a fixed number of steps on a lesson, in what counts as one epoch."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from compalign_ray.models.base import Model
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, number, setting, whole
from compalign_ray.models.student.network import Student
from compalign_ray.tasks.batching import Batcher
from compalign_ray.training.lane import Work
from compalign_ray.training.learner import Epoch, Learner, model_weights
from compalign_ray.training.lesson import Lesson
from compalign_ray.training.student_batches import StudentBatch, StudentBatches

TURN_STEPS = 10
TIMED_STEPS = 20
WARMUP = 0.05
VECTOR_WEIGHT = 3.0
"""The weight of the squared error on the encoder's vectors, beside the task's loss on the teacher's answers."""
OWN_PACE = 0.3
"""Beside an encoder's embedding, a piece's own part learns at this share of the rate."""
FEATURE_PACE = 5.0
"""The weights of a table's features learn so many times as fast, or the text would be learned by heart first."""
PIECE_DROPOUT = 0.1
WEIGHT_DECAY = 0.01


@dataclass(frozen=True, kw_only=True)
class DistillerSettings(Settings):
    steps: int = setting(1000, whole(1, 10_000_000))
    lr: float = setting(3.5e-3, number(0, 1))
    dropout: float = setting(0.15, number(0, 0.95))


class Distiller(Learner):
    """Dev chooses no epoch: the learning rate falls to 0, and the last weights are the student's.

    It draws from generators of its own alone, so several can run on threads of one process.
    """

    parameter_groups = (DistillerSettings,)
    model: Student
    task: Batcher
    lesson: Lesson

    def __init__(self, model: Student, task: Batcher, settings: DistillerSettings, seed: int) -> None:
        super().__init__(model, task)
        self.settings = settings
        self.seed = seed

    @classmethod
    def of(cls, model: Model, task: Batcher, recipe: Recipe, seed: int) -> Self:
        return cls(cast(Student, model), task, recipe.pick(DistillerSettings), seed)

    @classmethod
    def last_epoch(cls, recipe: Recipe) -> int:
        return 1

    def take_lesson(self, lesson: Lesson) -> None:
        self.lesson = lesson

    def run_epoch(self, epoch: int) -> Work[Epoch]:
        start = time.perf_counter()
        fit = _Fit(self)
        losses = []
        for step, loss in enumerate(fit.steps(), 1):
            losses.append(loss)
            if not np.isfinite(loss):
                return Epoch({}, time.perf_counter() - start, None)
            if step % TURN_STEPS == 0:
                yield
                torch.set_flush_denormal(True)  # for the thread that takes this turn
        self.model.set_table(fit.table.whole())
        measures = {"train/loss": float(np.mean(losses[-TURN_STEPS:]))}
        return Epoch(measures, time.perf_counter() - start, self.evaluate("dev"))

    def time_epoch(self) -> float:
        start = time.perf_counter()
        steps = _Fit(self).steps()
        next(steps)
        ready = time.perf_counter()
        timed = sum(1 for _ in islice(steps, TIMED_STEPS))
        return ready - start + (time.perf_counter() - ready) * self.settings.steps / max(timed, 1)

    def restore(self, checkpoint: bytes) -> None:
        self.model.load_state_dict(model_weights(checkpoint))


class _Table(nn.Module):
    """A piece's vector while it trains: a map of the encoder's embedding, plus a part of its own.

    All pieces share the map, so one that no text of the lesson has is placed beside those that are like it.
    """

    def __init__(self, embeddings: np.ndarray, trained: np.ndarray, width: int, generator: torch.Generator) -> None:
        """`trained` has the rows of the pieces that get a part of their own."""
        super().__init__()
        self.embeddings = functional.pad(torch.from_numpy(embeddings).float(), (0, 0, 1, 0))
        self.map = _weights(width, embeddings.shape[1], generator)
        self.places = torch.zeros(len(self.embeddings), dtype=torch.int64)
        self.places[trained] = torch.arange(1, len(trained) + 1)
        spread, self.pace = (0.0, OWN_PACE) if embeddings.shape[1] else (0.3, 1.0)
        self.own = nn.Parameter(spread * torch.randn(len(trained) + 1, width, generator=generator))
        self.own.data[0] = 0

    def forward(self, rows: Tensor) -> Tensor:
        own = functional.embedding(self.places[rows], self.own, padding_idx=0)
        return functional.linear(self.embeddings[rows], self.map) + self.pace * own

    @torch.no_grad()
    def whole(self) -> Tensor:
        return self(torch.arange(len(self.embeddings)))


class _Fit:
    """What exists only while a student trains."""

    def __init__(self, learner: Distiller) -> None:
        lesson = learner.lesson
        self.model = learner.model.eval()  # dropout is drawn here
        self.settings = learner.settings
        self.criterion = learner.task.criterion
        self.class_weights = learner.task.class_weights("train")
        self.generator = torch.Generator().manual_seed(learner.seed)
        self.model.set_pieces(lesson.tokenizer, lesson.pieces)
        self.batches = StudentBatches(lesson, learner.task, self.model.cutter.cut, learner.seed)
        self.table = _Table(lesson.embeddings, self.batches.read_pieces, self.model.table.shape[1], self.generator)
        self.to_vector = _weights(lesson.vectors.shape[1], self.model.root_width, self.generator)

    def steps(self) -> Iterator[float]:
        """Take each step, and yield its loss."""
        of_features = [value for name, value in self.model.named_parameters() if _is_of_features(name)]
        others = [value for name, value in self.model.named_parameters() if not _is_of_features(name)]
        groups = [
            {"params": [*others, *self.table.parameters(), self.to_vector], "pace": 1.0},
            {"params": of_features, "pace": FEATURE_PACE},
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)
        steps = self.settings.steps
        for step, batch in zip(range(steps), self.batches, strict=False):
            schedule = min((step + 1) / (WARMUP * steps), (steps - step) / ((1 - WARMUP) * steps), 1)
            for group in optimizer.param_groups:
                group["lr"] = self.settings.lr * group["pace"] * schedule
            optimizer.zero_grad()
            loss = self._loss(batch)
            loss.backward()
            optimizer.step()
            yield loss.item()

    def _loss(self, batch: StudentBatch) -> Tensor:
        distinct, index = np.unique(batch.rows, return_inverse=True)
        vectors = self._dropped(self.table(torch.from_numpy(distinct)), PIECE_DROPOUT)
        roots = self.model.compose(vectors, index, batch.lengths)
        logits = self.model.head(self._dropped(roots, self.settings.dropout), None, batch.features)
        loss = self.criterion(logits, batch.targets, weight=self.class_weights)
        if batch.vectors.numel():
            predicted = functional.linear(roots[batch.with_vectors], self.to_vector)
            loss = loss + VECTOR_WEIGHT * functional.mse_loss(predicted, batch.vectors)
        return loss

    def _dropped(self, values: Tensor, rate: float) -> Tensor:
        return values * ((torch.rand(values.shape, generator=self.generator) >= rate) / (1 - rate))


def _is_of_features(parameter: str) -> bool:
    return ".feature_term." in parameter and ".from_roots." not in parameter


def _weights(outputs: int, inputs: int, generator: torch.Generator) -> nn.Parameter:
    """Draw a matrix as `nn.Linear` does."""
    return nn.Parameter((2 * torch.rand(outputs, inputs, generator=generator) - 1) / max(inputs, 1) ** 0.5)
