"""What the convex baselines share: fixed features of each example, under one linear layer."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch


class LinearModel(Model):
    """Its buffers get their sizes when it is fitted or loaded. Features are a dense or a sparse matrix."""

    loss: ClassVar[Literal["logistic", "hinge"]]
    usual_c: ClassVar[float]
    """Where the search for the inverse strength of regularisation starts."""
    weight: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(0, 0))
        self.register_buffer("bias", torch.zeros(0))
        self.register_load_state_dict_pre_hook(_take_shapes)

    @abstractmethod
    def fit_features(self, batches: Iterable[Batch]) -> Any:
        """Fit the features to the training examples, and return theirs. A tensor is solved on its own device."""

    @abstractmethod
    def features(self, batch: Batch) -> Any:
        """Return the features of a batch, (examples, features)."""

    def predict(self, batch: Batch) -> Tensor:
        return torch.from_numpy(np.asarray(self.features(batch) @ self.weight.cpu().numpy())) + self.bias.cpu()

    def phases(self) -> list[Phase]:
        return []


def _take_shapes(model: LinearModel, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, buffer in model.named_buffers(recurse=False):
        if prefix + name in state:
            buffer.resize_(state[prefix + name].shape)
