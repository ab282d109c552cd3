"""The learner of the linear baselines, which fits them to convergence in what counts as one epoch."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import safetensors.torch
import torch

from compalign_ray.models.base import Model
from compalign_ray.models.controls.linear import LinearModel
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Settings, number, setting
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.examples import LABEL_NAMES
from compalign_ray.tasks.task import Evaluation
from compalign_ray.training.cross_validation import CrossValidation, answers_in_folds, loss_in_folds
from compalign_ray.training.lane import Work
from compalign_ray.training.learner import Epoch, Learner, model_weights

if TYPE_CHECKING:
    from compalign_ray.training.solvers import Problem

AUTO = "auto"
C_FACTOR = 3.0
MAX_MOVES = 6
"""The search for C multiplies or divides it by C_FACTOR, at most this often."""
LEAST_GAIN = 0.01
"""An SVM's cross-validated loss must fall by this share. It falls by ever less as C grows, while fits take longer."""
USUAL_FITS = 3
TIMED_EXAMPLES = 1000
_OUT_OF_FOLD = "out-of-fold scores"
"""Their name in a checkpoint."""
Solution = tuple[np.ndarray, np.ndarray]
"""The weights and the biases."""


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
class Fit:
    """A fit at one value of C."""

    c: float
    scale: float
    """The factor that makes logits of its margins."""
    merit: float
    """What the search for C compares. Higher is better."""
    solution: Solution | None = None
    is_stacked: bool = False
    """Whether the solution has the second layer of `stacking` folded in."""
    out_of_fold: np.ndarray | None = None
    """If it was cross-validated, it has these scores for train in place of a solution."""
    least_gain: float = 0.0
    """The gain in merit that another fit needs in order to count as better."""


class Convex(Learner):
    """C is chosen on dev or, if train has folds, by cross-validation. The weights are fitted on all of train."""

    parameter_groups = (ConvexSettings,)
    cross_validates = True
    model: LinearModel
    task: Batcher

    def __init__(self, model: LinearModel, task: Batcher, settings: ConvexSettings) -> None:
        super().__init__(model, task)
        self.settings = settings
        self.scores_out_of_fold: np.ndarray | None = None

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
        from compalign_ray.training.stacking import can_stack

        start = time.perf_counter()
        features = self._fit_features()
        problem = self._problem(features)
        if (folds := self._folds()) is None:
            dev = [self.model.inputs(batch) for batch in self.task.batches("dev", None)]
            best = self._search(partial(self._fit_on_dev, problem, dev))
            if can_stack(problem) and best.solution:
                second = self._judged_on_dev(problem, dev, best.c, self._stacked(problem, best.c, best.solution))
                best = replace(second, is_stacked=True) if second.merit > best.merit else best
        else:
            validation = CrossValidation(features, folds, lambda rows: self._problem(features[rows], rows))
            best = self._search(partial(self._fit_in_folds, problem, validation))
            self.scores_out_of_fold = best.out_of_fold
        self._adopt(best.scale, *(best.solution or problem.solve(best.c)))
        chosen = {"fit/C": best.c, "fit/scale": best.scale} | ({"fit/stacked": 1.0} if best.is_stacked else {})
        return Epoch(chosen, time.perf_counter() - start, self.evaluate("dev"))

    @torch.no_grad()
    def repeat(self, epoch: int, chosen: Mapping[str, float]) -> bool:
        problem = self._problem(self._fit_features())
        solution = problem.solve(chosen["fit/C"])
        if "fit/stacked" in chosen:
            solution = self._stacked(problem, chosen["fit/C"], solution)
        self._adopt(chosen["fit/scale"], *solution)
        return True

    def out_of_fold(self) -> dict[str, np.ndarray]:
        return {} if self.scores_out_of_fold is None else answers_in_folds(self.task, self.scores_out_of_fold)

    def state(self) -> dict[str, torch.Tensor]:
        scores = self.scores_out_of_fold
        return super().state() | ({} if scores is None else {_OUT_OF_FOLD: torch.from_numpy(scores)})

    def restore(self, checkpoint: bytes) -> None:
        self.model.load_state_dict(model_weights(checkpoint))
        scores = safetensors.torch.load(checkpoint).get(_OUT_OF_FOLD)
        self.scores_out_of_fold = None if scores is None else scores.numpy()

    @torch.no_grad()
    def time_epoch(self) -> float:
        start = time.perf_counter()
        features = self.model.fit_inputs(islice(self.task.batches("train", None), 1))
        examples = len(self.task.splits["train"].labels)
        seconds = (time.perf_counter() - start) * examples / features.shape[0]
        rows = np.random.default_rng(0).permutation(features.shape[0])[:TIMED_EXAMPLES]
        problem = self._problem(features[rows], rows)
        self._problem(features[rows[:20]], rows[:20]).solve(self.model.usual_c)  # the first fit loads libraries
        start = time.perf_counter()
        weight, _ = problem.solve(self.model.usual_c)
        self.model.weight = torch.from_numpy(weight)
        fits = USUAL_FITS if self.settings.C == AUTO else 1
        if (folds := self._folds()) is not None:
            fits = fits * int(folds.max()) + 1  # each of k folds is (k - 1) / k of a fit
        # A sample of a sorted file lacks some classes, and the time grows with their number too.
        scale = examples / len(rows) * self.task.shape.classes / max(len(problem.present), 1)
        return seconds + fits * scale * (time.perf_counter() - start)

    def _folds(self) -> np.ndarray | None:
        return self.task.splits["train"].folds if self.cross_validates else None

    def _training_splits(self) -> list[str]:
        return [split for split in ("train", LABEL_NAMES) if split in self.task.splits]

    def _fit_features(self) -> Any:
        batches = (self.task.batches(split, None) for split in self._training_splits())
        return self.model.fit_inputs(chain.from_iterable(batches))

    def _adopt(self, scale: float, weight: np.ndarray, bias: np.ndarray) -> None:
        self.model.weight = torch.from_numpy(scale * weight)
        self.model.bias = torch.from_numpy(scale * bias)

    def _problem(self, features: Any, rows: np.ndarray | slice = slice(None)) -> "Problem":
        from compalign_ray.training.solvers import PROBLEMS

        labels = np.concatenate([self.task.splits[split].labels for split in self._training_splits()])
        targets = self.task.targets(labels[rows])
        weights = self.task.class_weights("train")
        class_weights = None if weights is None else weights.numpy()
        return PROBLEMS[self.task.problem](self.model.loss, features, targets, self.task.shape.classes, class_weights)

    def _search(self, fit_at: Callable[[float], Fit]) -> Fit:
        """Take the given C. Or else, from the model's usual one, go down and then up while the fit gets better."""
        if self.settings.C != AUTO:
            return fit_at(float(self.settings.C))
        first = best = fit_at(self.model.usual_c)
        for factor in (1 / C_FACTOR, C_FACTOR):
            for _ in range(MAX_MOVES):
                fit = fit_at(best.c * factor)
                if fit.merit <= best.merit + best.least_gain:
                    break
                best = fit
            if best is not first:
                break
        return best

    def _fit_on_dev(self, problem: "Problem", dev: list[Any], c: float) -> Fit:
        return self._judged_on_dev(problem, dev, c, problem.solve(c))

    def _stacked(self, problem: "Problem", c: float, solution: Solution) -> Solution:
        from compalign_ray.training.stacking import stacked

        return stacked(problem, lambda rows: self._problem(problem.features[rows], rows), c, solution)

    def _judged_on_dev(self, problem: "Problem", dev: list[Any], c: float, solution: Solution) -> Fit:
        weight, bias = solution
        scores = [torch.from_numpy(np.asarray(features @ weight) + bias) for features in dev]

        def scaled(factor: float) -> Evaluation:
            return self.task.evaluate("dev", [factor * part for part in scores])

        # An SVM's margins are no logits. They are scaled to have the least loss on dev.
        scale = _best_scale(lambda factor: scaled(factor).loss) if problem.margins else 1.0
        result = scaled(scale)
        return Fit(c, scale, -result.loss if problem.judged_by_loss else result.score, solution=solution)

    def _fit_in_folds(self, problem: "Problem", validation: CrossValidation, c: float) -> Fit:
        """Judge by the loss, since on so few rows the metric moves in steps that would stop the search early.

        Logits are scaled first as margins are, or the loss would blame a strong penalty for their being small.
        """
        scores = validation.scores(c)
        scale = 1.0 if problem.judged_by_loss else _best_scale(lambda factor: loss_in_folds(self.task, factor * scores))
        loss = loss_in_folds(self.task, scale * scores)
        least_gain = LEAST_GAIN * loss if problem.margins else 0.0
        return Fit(c, scale, -loss, out_of_fold=scale * scores, least_gain=least_gain)


class ConvexOnDev(Convex):
    """C is chosen on dev, even if train has folds."""

    cross_validates = False


def _best_scale(loss_at: Callable[[float], float]) -> float:
    from compalign_ray.training.solvers import minimum

    return math.exp(minimum(lambda log: loss_at(math.exp(log)), math.log(0.5), math.log(10)))
