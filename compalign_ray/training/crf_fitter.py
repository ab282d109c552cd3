"""The learner of `feature-crf`. It minimises C times the negative log-likelihood, plus half the weights' squares."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from compalign_ray.models.taggers.feature_crf import FeatureCrf
from compalign_ray.models.taggers.frames import Frames
from compalign_ray.training.convex import AUTO, TIMED_EXAMPLES, USUAL_FITS, ConvexOnDev, Fit
from compalign_ray.training.learner import Epoch

PASSES = 8
LEAST_FRAMES = 20_000
"""A small corpus gets more passes, up to MOST_PASSES, so that a fit steps through at least this many frames."""
MOST_PASSES = 100
STRETCHES = 10
"""The penalty is applied this many times a pass. The result is the mean of those points in the later half."""
FRAMES_A_STEP = 8
"""The moves take one step for this many frames, and the features' weights one for each."""
RATE = 0.3


@dataclass(frozen=True)
class ChainProblem:
    """AdaGrad (Duchi et al. 2011) in one fixed order, with the penalty as a proximal step."""

    model: FeatureCrf
    rows: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The frames' bounds, the rows' features, and their tags."""

    @classmethod
    def of(cls, model: FeatureCrf, frames: Frames) -> Self:
        return cls(model, (frames.bounds, *model.fit_features(frames)))

    def solve(self, c: float, passes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the features, and the moves."""
        from compalign_ray.models.kernels.sparse_chain import descend

        count = len(self.rows[0]) - 1
        passes = passes or passes_for(count)
        allowed = self.model.allowed_moves()
        # The moves and the features' weights lie in one array, so that the penalty treats them alike.
        values = np.zeros(allowed.size + len(self.model.tags), np.float32)
        squares = np.ones_like(values)
        mean = np.zeros_like(values)

        def parts(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return array[allowed.size :], array[: allowed.size].reshape(allowed.shape)

        weight, moves = parts(values)
        weight_squares, move_squares = parts(squares)
        table = (self.model.starts.numpy(), self.model.tags.numpy(), weight)
        rng = np.random.default_rng(0)
        stretches = [part for _ in range(passes) for part in np.array_split(rng.permutation(count), STRETCHES)]
        unaveraged = len(stretches) // 2
        for number, stretch in enumerate(stretches):
            for start in range(0, len(stretch), FRAMES_A_STEP):
                frames = stretch[start : start + FRAMES_A_STEP]
                slopes = descend(frames, self.rows, table, weight_squares, RATE, np.exp(moves, dtype=float) * allowed)
                move_squares += slopes**2
                moves -= RATE * slopes / np.sqrt(move_squares)
            values /= 1 + RATE * len(stretch) / (c * count) / np.sqrt(squares)
            if number >= unaveraged:
                mean += values / (len(stretches) - unaveraged)
        weight, moves = parts(mean)
        return weight.copy(), np.where(allowed, moves, -np.inf)


def passes_for(frames: int) -> int:
    return min(max(PASSES, LEAST_FRAMES // frames), MOST_PASSES)


class CrfFitter(ConvexOnDev):
    """Fits the weights of the features and of the moves between tags."""

    model: FeatureCrf  # type: ignore[assignment]

    def _fit_best(self) -> Epoch:
        start = time.perf_counter()
        problem = ChainProblem.of(self.model, self.task.splits["train"].framed)

        def fit_at(c: float) -> Fit:
            solution = problem.solve(c)
            self._take(*solution)
            return Fit(c, 1.0, self.evaluate("dev").score, solution)

        best = self._search(fit_at)
        self._take(*(best.solution or problem.solve(best.c)))
        return Epoch({"fit/C": best.c}, time.perf_counter() - start, self.evaluate("dev"))

    def repeat(self, epoch: int, chosen: Mapping[str, float]) -> bool:
        self._take(*ChainProblem.of(self.model, self.task.splits["train"].framed).solve(chosen["fit/C"]))
        return True

    def time_epoch(self) -> float:
        frames = self.task.splits["train"].framed
        sample = frames.take(np.random.default_rng(0).permutation(len(frames.lengths))[:TIMED_EXAMPLES])
        problem = ChainProblem.of(self.model, sample)
        problem.solve(self.model.usual_c, passes=1)  # which loads the kernels
        start = time.perf_counter()
        self._take(*problem.solve(self.model.usual_c, passes=1))
        passes = passes_for(len(frames.predicates)) * (USUAL_FITS if self.settings.C == AUTO else 1)
        return (time.perf_counter() - start) * passes * len(frames.tags) / len(sample.tags)

    def _take(self, weight: np.ndarray, moves: np.ndarray) -> None:
        self.model.weight = torch.from_numpy(weight)
        self.model.moves = torch.from_numpy(moves)
