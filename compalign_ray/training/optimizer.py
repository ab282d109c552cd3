"""The optimizers, with their state in plain tensors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

Moments = dict[str, Tensor]


class Optimizer(ABC):
    """It stands in for `torch.optim`'s classes, which import the compiler: seconds for each worker."""

    def __init__(self, parameters: Sequence[nn.Parameter], weight_decay: float) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.moments = [self._first_moments(value) for value in parameters]

    def state(self) -> dict[str, Tensor]:
        return {f"{place}/{name}": value for place, state in enumerate(self.moments) for name, value in state.items()}

    @torch.no_grad()
    def step(self, lr: float | Tensor) -> None:
        """Apply the gradients, and clear them. A captured step gives the rate as a tensor, or it would be frozen."""
        pairs = zip(self.parameters, self.moments, strict=True)
        self._apply([(value, value.grad, state) for value, state in pairs if value.grad is not None], lr)
        for parameter in self.parameters:
            parameter.grad = None

    @abstractmethod
    def _first_moments(self, parameter: Tensor) -> Moments:
        """Return a parameter's state before the first step."""

    @abstractmethod
    def _apply(self, used: list[tuple[Tensor, Tensor, Moments]], lr: float | Tensor) -> None:
        """Change each parameter and its state in place, given its gradient."""


class AdamW(Optimizer):
    """torch's fused update at its default betas."""

    def _first_moments(self, parameter: Tensor) -> Moments:
        mean, square = torch.zeros_like(parameter), torch.zeros_like(parameter)
        return {"mean": mean, "square": square, "steps": parameter.new_zeros(())}

    def _apply(self, used: list[tuple[Tensor, Tensor, Moments]], lr: float | Tensor) -> None:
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


class AdaGrad(Optimizer):
    """Duchi et al. (2011). Its `weight_decay` is an L2 penalty in the gradient, as in the papers on tree networks."""

    def _first_moments(self, parameter: Tensor) -> Moments:
        return {"square": torch.zeros_like(parameter)}

    def _apply(self, used: list[tuple[Tensor, Tensor, Moments]], lr: float | Tensor) -> None:
        for parameter, gradient, state in used:
            slope = gradient.add(parameter, alpha=self.weight_decay)
            state["square"].addcmul_(slope, slope)
            parameter.addcdiv_(slope.mul_(lr), state["square"].sqrt().add_(1e-10), value=-1)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adamw": AdamW, "adagrad": AdaGrad}
