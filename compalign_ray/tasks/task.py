"""All that a learner knows of a task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from compalign_ray.tasks.padding import Padder


@dataclass(frozen=True)
class Evaluation:
    score: float
    """A fraction; higher is better."""
    loss: float
    collapsed: bool = False
    """Whether nearly every prediction is one label, and the score is no better than a constant's."""
    examples: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Per-example results, each with a row for every example of the split or, in tagging, for every token."""
    beside: Mapping[str, float] = field(default_factory=dict)
    """Further scores to show, by name. They choose nothing."""


class Task(Protocol):
    device: torch.device
    """Where its batches are."""

    def batches(self, split: str, rng: np.random.Generator | None) -> Iterable[Any]:
        """Yield shuffled training batches or, without `rng`, batches for scoring, always in one order."""

    def padder(self) -> Padder:
        """Choose the static shapes of the training batches. Only a capturable model needs this and the next two."""

    def host_batches(self, rng: np.random.Generator) -> Iterable[Any]:
        """Yield the training batches that `batches` would, while they are still on the host."""

    def on_device(self, batch: Any) -> Any:
        """Send one of `host_batches` to the device as it is."""

    def divide(self, parts: int) -> bool:
        """Make scoring batches that many times smaller, and set the number of parts. See `Learner.divide`."""

    def batches_in_parts(self, split: str, rng: np.random.Generator) -> Iterable[Sequence[Any]]:
        """Yield the training batches that `batches` would, each as the smaller batches that make it up."""

    def count(self, split: str) -> int:
        """Return how many examples the split has."""

    def steps(self, split: str) -> int:
        """Return how many training batches the split makes."""

    def evaluate(self, split: str, outputs: Sequence[Any]) -> Evaluation:
        """Score a model's outputs for the scoring batches of `split`."""
