"""What one batch does to a model: each phase's gradient, and its optimizer's step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from compalign_ray.models.base import Phase
from compalign_ray.training.accumulation import backward, backward_in_parts
from compalign_ray.training.optimizer import OPTIMIZERS

Measures = dict[str, Tensor]
"""Scalars to log, by their TensorBoard tag. They are still on the device."""


class Update:
    def __init__(
        self, phases: Sequence[Phase], weight_decay: float, clip: float | None, optimizer: str = "adamw"
    ) -> None:
        self.phases = phases
        self.optimizers = [OPTIMIZERS[optimizer](phase.parameters, weight_decay) for phase in phases]
        self.clip = clip

    def rates(self, lr: float) -> list[float]:
        """Return each phase's learning rate."""
        return [lr * phase.lr_scale for phase in self.phases]

    def __call__(self, parts: Sequence[object], rates: Sequence[float | Tensor]) -> Measures:
        """Take each phase's step on one batch, which is given whole or in parts."""
        measures: Measures = {}
        for phase, optimizer, rate in zip(self.phases, self.optimizers, rates, strict=True):
            measures |= backward(phase, parts[0]) if len(parts) == 1 else backward_in_parts(phase, parts)
            if self.clip is not None:
                torch.nn.utils.clip_grad_norm_(phase.parameters, self.clip)
            optimizer.step(rate)
            # A phase may hand its last part's graph to the next, which frees it soonest by starting with that part.
            parts = parts[::-1]
        return measures

    def state(self) -> dict[str, Tensor]:
        """Return the optimizers' tensors."""
        return {
            f"optimizer/{phase.name}/{name}": value
            for phase, optimizer in zip(self.phases, self.optimizers, strict=True)
            for name, value in optimizer.state().items()
        }
