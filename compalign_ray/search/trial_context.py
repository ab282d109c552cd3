"""What a worker needs to run any trial of one search."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import torch

from compalign_ray.preparation.costs import InputCosts
from compalign_ray.store.records import Trial
from compalign_ray.store.study import Study
from compalign_ray.training.learner import Learner


@dataclass(frozen=True)
class TrialContext:
    open_study: Callable[[], Study]
    """Gives the store, or raises StoreError if this node cannot see it. It may wait for a server."""
    max_epochs: int
    rungs: Collection[int]
    build: Callable[[Trial, torch.device], Learner]
    """Builds a trial's learner. All that it builds for a device read the same copy of each matrix."""
    input_costs: Mapping[str, InputCosts]
    """By the value of `preprocess`."""
    cpu_ms: dict[str, float] = field(default_factory=dict)
    """The CPU time for one test text of the models that this worker has trained on a GPU, by `size_key`."""
