"""All that the trainer knows of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from torch import Tensor, nn


@dataclass(frozen=True)
class Loss:
    value: Tensor
    measures: Mapping[str, Tensor] = field(default_factory=dict)
    """Scalars to log beside the loss, by their TensorBoard tag."""


@dataclass(frozen=True)
class Phase:
    """One optimiser step of each batch. A phase changes its own parameters and no others."""

    name: str
    parameters: Sequence[nn.Parameter]
    loss: Callable[[Any], Loss]
    lr_scale: float = 1.0
    weight: Callable[[Any], float] = attrgetter("weight")
    """How much a batch holds of what the loss is a mean over. The parts of a divided batch are weighed by this."""


class Model(nn.Module, ABC):
    """A batch is whatever the task yields, and outputs are whatever the task can score."""

    capturable: bool = False
    """Whether `predict` and every phase also take a `PaddedBatch`, so that a GPU can replay its step as a graph."""

    @abstractmethod
    def phases(self) -> list[Phase]:
        """The steps to take on each batch, in order."""

    @abstractmethod
    def predict(self, batch: Any) -> Any:
        """The outputs for one batch."""

    def derive(self, batch: Any) -> Sequence[Sequence[np.ndarray]]:
        """Work out the groups of arrays that only this model needs, so that they go to a GPU with the batch."""
        return ()

    def pictures(self, batch: Any) -> dict[str, Tensor]:
        """Small arrays that show the model's inside, for the report."""
        return {}
