"""How the tasks and the folds of a study share one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import pyarrow.compute as pc

from compalign_ray.corpora.corpus import Corpus
from compalign_ray.corpora.rows import text_columns
from compalign_ray.space.expansion import Expansion

EVEN_SHARE = 0.5
"""This share of the time is divided evenly, since starting and reporting take as long for a small corpus."""


def training_bytes(corpus: Corpus) -> int:
    """Return the size of the training text, which the time of an epoch follows."""
    rows = corpus.splits["train"]
    return max(sum(pc.sum(pc.binary_length(rows[name])).as_py() or 0 for name in text_columns(rows)), 1)


def task_weights(sizes: Mapping[str, int]) -> dict[str, float]:
    """Return the weight of each task, or of each of its folds, given its `training_bytes`."""
    mean = fmean(sizes.values())
    return {name: EVEN_SHARE + (1 - EVEN_SHARE) * size / mean for name, size in sizes.items()}


def with_budget(expansion: Expansion, seconds: float) -> Expansion:
    return replace(expansion, space=expansion.space.model_copy(update={"budget": seconds}))


class Shares:
    """The parts run in turn. Each gets its share of what the earlier ones have left."""

    def __init__(
        self, budget: float, common_seconds: float, weights: Sequence[float], earlier: Sequence[float] = ()
    ) -> None:
        """`common_seconds` is the time that is not shared out. It includes what each part keeps from `earlier`."""
        self.budget = budget
        self.common_seconds = common_seconds
        self.weights = weights
        self.earlier = earlier or [0.0] * len(weights)
        self.turn = 0
        self.used = common_seconds

    def seconds(self) -> float:
        """Return the budget of the part whose turn it is."""
        return self.earlier[self.turn] + self.new_seconds()

    def new_seconds(self) -> float:
        return max((self.budget - self.used) / self._multiple(self.turn), 1)

    def spend(self, seconds: float) -> None:
        """End the turn of a part that has taken so long, over all the study's runs."""
        self.used += seconds - self.earlier[self.turn]
        self.turn += 1

    def skip(self, parts: int) -> None:
        self.turn += parts

    def budget_for(self, seconds: float) -> float:
        """Return a budget that would give so many seconds to the part whose turn it is."""
        seconds = max(seconds - self.earlier[self.turn], 0.0)
        return max(self.common_seconds + seconds * self._multiple(0), self.used + seconds * self._multiple(self.turn))

    def _multiple(self, first: int) -> float:
        """Return how many times this turn's weight the parts from `first` onwards have."""
        return sum(self.weights[first:]) / self.weights[self.turn]
