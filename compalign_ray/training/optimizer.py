"""AdamW, with its state in plain tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    """torch's fused update at its default betas. `torch.optim.AdamW` imports the compiler: seconds per worker."""

    def __init__(self, parameters: Sequence[nn.Parameter], weight_decay: float) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.moments = [
            {"mean": torch.zeros_like(value), "square": torch.zeros_like(value), "steps": value.new_zeros(())}
            for value in parameters
        ]

    def state(self) -> dict[str, Tensor]:
        return {f"{place}/{name}": value for place, state in enumerate(self.moments) for name, value in state.items()}

    @torch.no_grad()
    def step(self, lr: float | Tensor) -> None:
        """Apply the gradients, and clear them. A captured step gives the rate as a tensor, or it would be frozen."""
        used = [
            (p, p.grad, state) for p, state in zip(self.parameters, self.moments, strict=True) if p.grad is not None
        ]
        means, squares, steps = ([state[name] for _, _, state in used] for name in ("mean", "square", "steps"))
        adamw(
            [parameter for parameter, _, _ in used],
            [gradient for _, gradient, _ in used],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in self.parameters:
            parameter.grad = None
