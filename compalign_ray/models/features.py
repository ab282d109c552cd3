"""How a network reads a table's numeric and categorical columns: as a term that its head adds to the logits."""

import torch
from torch import Tensor, nn

HIDDEN = 64
PACE = 5.0
"""The term's weights learn at this many times the trial's rate, since each of them alone can decide a row."""
PACE_BESIDE_ENCODER = 100.0
"""A pretrained encoder is tuned at a far lower rate, and for fewer steps."""


class NoFeatures(nn.Module):
    def forward(self, logits: Tensor, roots: Tensor, features: Tensor | None) -> Tensor:
        return logits


class FeatureTerm(nn.Module):
    """logits + W f + V relu(U f + R root). The hidden layer lets a column's effect depend on the others and the text.

    W and V start at zero, so training starts from the model of the text alone.
    """

    def __init__(self, width: int, feature_width: int, classes: int, pace: float) -> None:
        super().__init__()
        self.direct = _PacedLinear(feature_width, classes, pace, spread=0)
        self.from_features = _PacedLinear(feature_width, HIDDEN, pace, spread=0.3)
        self.from_roots = nn.Linear(width, HIDDEN)
        self.from_hidden = _PacedLinear(HIDDEN, classes, pace / 4, spread=0)

    def forward(self, logits: Tensor, roots: Tensor, features: Tensor | None) -> Tensor:
        # (examples, HIDDEN)
        hidden = self.from_features(features) + self.from_roots(nn.functional.layer_norm(roots, roots.shape[1:]))
        return logits + self.direct(features) + self.from_hidden(hidden.relu())


class _PacedLinear(nn.Module):
    """A linear map whose weights are stored `pace` times smaller, so that Adam's steps move it so much faster.

    Their gradient is not multiplied, or it would fill the norm to which all gradients are clipped.
    """

    def __init__(self, inputs: int, outputs: int, pace: float, *, spread: float) -> None:
        super().__init__()
        self.pace = pace
        self.weight = nn.Parameter(torch.randn(outputs, inputs) * spread / pace)

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.weight + (self.pace - 1) * self.weight.detach())
