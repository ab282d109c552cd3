"""All that a frozen encoder computes from one batch of windows. An ONNX export traces this module."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.encoders.gathering import POOLED, PassSettings, output_name
from compalign_ray.encoders.layout import Layout
from compalign_ray.encoders.network import layer_states, pool

_FLOAT16_MAX = torch.finfo(torch.float16).max


class WindowReader(nn.Module):
    """Maps `WindowInputs` to the outputs that are wanted, each of which is a kind and a layer."""

    def __init__(self, transformer: Any, layout: Layout, wanted: Iterable[tuple[str, Iterable[int]]]) -> None:
        super().__init__()
        self.transformer = transformer
        self.layout = layout
        outputs = sorted({(kind, layer) for kind, layers in wanted for layer in layers})
        self.pooled = {output_name(kind, layer): layer for kind, layer in outputs if kind == POOLED}
        """The layer of each pooled output, by its name."""
        self.by_token = {output_name(kind, layer): layer for kind, layer in outputs if kind != POOLED}

    @property
    def settings(self) -> PassSettings:
        layout = self.layout
        widths = {name: layout.width * len(self._modes(layer)) for name, layer in self.pooled.items()}
        widths |= dict.fromkeys(self.by_token, layout.width)
        return PassSettings(layout.limit, layout.pools_prefix, layout.ignores_padding, widths)

    def forward(self, ids: Tensor, mask: Tensor, *places: Tensor) -> dict[str, Tensor]:
        return self.reduce(self.states(ids, mask), *places)

    def states(self, ids: Tensor, mask: Tensor) -> dict[int, Tensor]:
        """Return the float32 states [windows, time, width] of each layer that is read."""
        layers = {*self.pooled.values(), *self.by_token.values()}
        states = layer_states(self.transformer, ids, mask, layers, self.layout.layers)
        return {layer: matrix.float() for layer, matrix in states.items()}

    def reduce(self, states: dict[int, Tensor], visible: Tensor, counted: Tensor, *tokens: Tensor) -> dict[str, Tensor]:
        """Pool each window, and average each token's pieces in float16."""
        outputs = {name: pool(states[n], self._modes(n), visible, counted) for name, n in self.pooled.items()}
        for name, layer in self.by_token.items():
            means = self.token_means(states[layer].flatten(0, 1), *tokens)
            outputs[name] = means.clamp(-_FLOAT16_MAX, _FLOAT16_MAX).half()
        return outputs

    def token_means(self, states: Tensor, pieces: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
        return nn.functional.embedding_bag(pieces, states, counts.cumsum(0) - counts, mode="mean")

    def _modes(self, layer: int) -> tuple[str, ...]:
        """The model's own pooling was trained for its last layer. Any other is averaged."""
        return self.layout.pooling if layer == self.layout.layers else ("mean",)
