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
    column_scale: ClassVar[float]
    """The factor of `Batch.features` beside the text's features. It sets how much the penalty holds them back."""
    weight: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(0, 0))
        self.register_buffer("bias", torch.zeros(0))
        self.register_load_state_dict_pre_hook(take_shapes)

    @abstractmethod
    def fit_features(self, batches: Iterable[Batch]) -> Any:
        """Fit the features to the training examples, and return theirs. A tensor is solved on its own device."""

    @abstractmethod
    def features(self, batch: Batch) -> Any:
        """Return the features of a batch, (examples, features)."""

    @abstractmethod
    def beside(self, features: Any, columns: Tensor) -> Any:
        """Return some examples' features with further columns after them, as a matrix of the same kind."""

    def fit_inputs(self, batches: Iterable[Batch]) -> Any:
        """Do `fit_features`, and return all that the linear layer reads of those examples."""
        columns: list[Tensor] = []

        def noted(batch: Batch) -> Batch:
            if batch.features is not None:
                columns.append(batch.features)
            return batch

        features = self.fit_features(map(noted, batches))
        return self._with_columns(features, torch.cat(columns) if columns else None)

    def inputs(self, batch: Batch) -> Any:
        """Return the features of a batch's texts, and then those of its table's other columns."""
        return self._with_columns(self.features(batch), batch.features)

    def _with_columns(self, features: Any, columns: Tensor | None) -> Any:
        return features if columns is None else self.beside(features, self.column_scale * columns)

    def predict(self, batch: Batch) -> Tensor:
        return torch.from_numpy(np.asarray(self.inputs(batch) @ self.weight.cpu().numpy())) + self.bias.cpu()

    def phases(self) -> list[Phase]:
        return []


def take_shapes(model: Model, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Give a model's own buffers the sizes that they have in the state that it is about to load."""
    for name, buffer in model.named_buffers(recurse=False):
        if prefix + name in state:
            buffer.resize_(state[prefix + name].shape)
