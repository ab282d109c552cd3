"""The learner of the linear baselines, which fits them to convergence in what counts as one epoch."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch

from compalign_ray.models.base import Model
from compalign_ray.models.controls.linear import LinearModel
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, number, setting
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.task import Evaluation
from compalign_ray.training.lane import Work
from compalign_ray.training.learner import Epoch, Learner, model_weights

if TYPE_CHECKING:
    from compalign_ray.training.solvers import Problem

AUTO = "auto"
C_FACTOR = 3.0
MAX_MOVES = 6
"""The search for C multiplies or divides it by C_FACTOR, at most this often."""
USUAL_FITS = 3
TIMED_EXAMPLES = 1000


def _check_c(value: Any) -> Any:
    try:
        return AUTO if value == AUTO else number(1e-8, 1e8)(value)
    except ValueError as error:
        raise ValueError(f"{str(error).removesuffix('.')}, or auto.") from None


@dataclass(frozen=True, kw_only=True)
class ConvexSettings(Settings):
    C: float | str = setting(AUTO, _check_c)
    """The inverse strength of the L2 penalty, as in scikit-learn."""


@dataclass(frozen=True)
class _Fit:
    c: float
    scale: float
    """The factor that made logits of its margins."""
    weight: np.ndarray
    bias: np.ndarray
    dev: Evaluation


class Convex(Learner):
    parameter_groups = (ConvexSettings,)
    model: LinearModel
    task: Batcher

    def __init__(self, model: LinearModel, task: Batcher, settings: ConvexSettings) -> None:
        super().__init__(model, task)
        self.settings = settings

    @classmethod
    def of(cls, model: Model, task: Batcher, recipe: Recipe, seed: int) -> Self:
        return cls(cast(LinearModel, model), task, recipe.pick(ConvexSettings))

    @classmethod
    def last_epoch(cls, recipe: Recipe) -> int:
        return 1

    def run_epoch(self, epoch: int) -> Work[Epoch]:
        yield  # the whole fit takes one turn
        return self._fit_best()

    @torch.no_grad()
    def _fit_best(self) -> Epoch:
        start = time.perf_counter()
        problem = self._problem(self.model.fit_features(self.task.batches("train", None)))
        dev = [self.model.features(batch) for batch in self.task.batches("dev", None)]
        if self.settings.C == AUTO:
            best = self._search(problem, dev)
        else:
            best = self._fit(problem, dev, float(self.settings.C))
        self.model.weight = torch.from_numpy(best.weight)
        self.model.bias = torch.from_numpy(best.bias)
        return Epoch({"fit/C": best.c, "fit/scale": best.scale}, time.perf_counter() - start, self.evaluate("dev"))

    @torch.no_grad()
    def repeat(self, epoch: int, chosen: Mapping[str, float]) -> bool:
        problem = self._problem(self.model.fit_features(self.task.batches("train", None)))
        weight, bias = problem.solve(chosen["fit/C"])
        self.model.weight = torch.from_numpy(chosen["fit/scale"] * weight)
        self.model.bias = torch.from_numpy(chosen["fit/scale"] * bias)
        return True

    def restore(self, checkpoint: bytes) -> None:
        self.model.load_state_dict(model_weights(checkpoint))

    @torch.no_grad()
    def time_epoch(self) -> float:
        start = time.perf_counter()
        features = self.model.fit_features(islice(self.task.batches("train", None), 1))
        examples = len(self.task.splits["train"].labels)
        seconds = (time.perf_counter() - start) * examples / features.shape[0]
        rows = np.random.default_rng(0).permutation(features.shape[0])[:TIMED_EXAMPLES]
        problem = self._problem(features[rows], rows)
        self._problem(features[rows[:20]], rows[:20]).solve(self.model.usual_c)  # the first fit loads libraries
        start = time.perf_counter()
        weight, _ = problem.solve(self.model.usual_c)
        self.model.weight = torch.from_numpy(weight)
        fits = USUAL_FITS if self.settings.C == AUTO else 1
        # A sample of a sorted file lacks some classes, and the time grows with their number too.
        scale = examples / len(rows) * self.task.shape.classes / max(len(problem.present), 1)
        return seconds + fits * scale * (time.perf_counter() - start)

    def _problem(self, features: Any, rows: np.ndarray | slice = slice(None)) -> "Problem":
        from compalign_ray.training.solvers import PROBLEMS

        targets = self.task.targets(self.task.splits["train"].labels[rows])
        weights = self.task.class_weights("train")
        class_weights = None if weights is None else weights.numpy()
        return PROBLEMS[self.task.problem](self.model.loss, features, targets, self.task.shape.classes, class_weights)

    def _search(self, problem: "Problem", dev: list[Any]) -> _Fit:
        """From the model's usual C, go down and then up for as long as the fit does better on dev."""

        def merit(fit: _Fit) -> float:
            return -fit.dev.loss if problem.judged_by_loss else fit.dev.score

        first = best = self._fit(problem, dev, self.model.usual_c)
        for factor in (1 / C_FACTOR, C_FACTOR):
            for _ in range(MAX_MOVES):
                fit = self._fit(problem, dev, best.c * factor)
                if merit(fit) <= merit(best):
                    break
                best = fit
            if best is not first:
                break
        return best

    def _fit(self, problem: "Problem", dev: list[Any], c: float) -> _Fit:
        from compalign_ray.training.solvers import minimum

        weight, bias = problem.solve(c)
        scores = [torch.from_numpy(np.asarray(features @ weight) + bias) for features in dev]

        def scaled(factor: float) -> Evaluation:
            return self.task.evaluate("dev", [factor * part for part in scores])

        # An SVM's margins are no logits. They are scaled to have the least loss on dev.
        factor = 1.0
        if problem.margins:
            factor = math.exp(minimum(lambda log: scaled(math.exp(log)).loss, math.log(0.5), math.log(10)))
        return _Fit(c, factor, factor * weight, factor * bias, scaled(factor))
