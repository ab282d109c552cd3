"""The LSTM (Zhu, eq. 3.1), in one direction or both, over a batch of distinct words."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import StackSettings
from compalign_ray.models.kernels import triton_lstm
from compalign_ray.models.padded_batch import PaddedTexts

SCORING_TOKENS = {"cpu": 16_384, "cuda": 131_072}
"""Without gradients, states are made for this many tokens at a time, so a batch can be far larger."""
CUDNN_STEPS = 65_535
"""cuDNN refuses a longer text. A batch that has one runs in torch's own LSTM, which is slower."""
_HOLD = (-1e4, 1e4, 0.0, 0.0)
"""Added to the gates i, f, g and o, this shuts the first and opens the second, so that c stays exactly as it is."""
_FLAG_WIDTH = 8
"""The inputs that are added to say where padding is. One would do, but tensor cores want multiples of 8."""


@dataclass(frozen=True)
class States:
    texts: Texts
    every: Tensor
    """(tokens, directions · H): h_t of the top layer."""
    final: Tensor
    """(texts, 2 · directions · H): [h_N, c_N], where each direction ends at its own end of the text."""


def uses_kernels(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


class LSTM(nn.Module):
    """The weights are an `nn.LSTM`'s. On a GPU, cuDNN or the Triton kernel reads them; on a CPU, our kernels do."""

    def __init__(self, width: int, settings: StackSettings, directions: int = 2) -> None:
        super().__init__()
        self.directions, self.width = directions, directions * settings.hidden
        self.dropout = nn.Dropout(settings.input_dropout)
        self.lstm = nn.LSTM(width, settings.hidden, settings.layers, bidirectional=directions == 2)

    def forward(self, vectors: Tensor, texts: Texts) -> Iterator[States]:
        """The states of consecutive parts of `texts`, from the vectors of its distinct words."""
        vectors = self.dropout(vectors)
        parts = [texts] if torch.is_grad_enabled() else texts.parts(SCORING_TOKENS[vectors.device.type])
        if uses_kernels(vectors):
            inputs = self._project(vectors, layer=0)
            return (self._with_kernels(inputs, part) for part in parts)
        return (self._packed(vectors, part) for part in parts)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor]:
        """Return every state, (texts, time, directions · H) and zero past each end, and `States.final`."""
        vectors = self.dropout(vectors)
        fused = triton_lstm.kernel_suits(self.lstm.hidden_size, vectors.device)
        every, h, c = (self._padded_in_triton if fused else self._padded_in_cudnn)(vectors, texts)
        return every, torch.cat([h.flatten(1), c.flatten(1)], dim=1)

    def _padded_in_triton(self, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor, Tensor]:
        every = vectors
        for layer in range(self.lstm.num_layers):
            weight = self._stacked("weight_ih", layer).flatten(0, 1)
            gates = nn.functional.linear(every, weight, self._biases(layer).flatten())
            if layer == 0:  # which is projected once for each distinct word
                gates = texts.tokens(gates)
            gates = gates.unflatten(2, (self.directions, -1))
            every, h, c = triton_lstm.recur_padded(gates, texts.lengths, self._stacked("weight_hh", layer))
        return every, h, c

    def _padded_in_cudnn(self, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor, Tensor]:
        """cuDNN takes lengths only from the host, so it runs over the padding too, where a further input holds c.

        The forward direction thus ends with each text's own c_N, and the backward one meets its last word with zeros.
        """
        size = self.lstm.hidden_size
        # (time, texts, 1)
        padding = ~texts.mask.T.unsqueeze(2)
        flags = nn.functional.pad(padding.to(vectors.dtype), (0, _FLAG_WIDTH - 1))
        hold = torch.cat([vectors.new_full((size, _FLAG_WIDTH), value) for value in _HOLD])
        zeros = vectors.new_zeros(self.directions, texts.index.shape[0], size)
        every = texts.tokens(vectors).transpose(0, 1)
        for layer in range(self.lstm.num_layers):
            weights = []
            for direction in range(self.directions):
                weight_ih, *others = self.lstm.all_weights[layer * self.directions + direction]
                weights += [torch.cat([weight_ih, hold], dim=1), *others]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
                every, h, c = torch.lstm(
                    torch.cat([every, flags], dim=2),
                    (zeros, zeros),
                    weights,
                    has_biases=True,
                    num_layers=1,
                    dropout=0.0,
                    train=self.training,
                    bidirectional=self.directions == 2,
                    batch_first=False,
                )
        every = every.masked_fill(padding, 0).transpose(0, 1)
        last = every[:, :, :size].gather(1, (texts.lengths - 1).view(-1, 1, 1).expand(-1, 1, size))
        return every, torch.cat([last, h[1:].transpose(0, 1)], dim=1), c.transpose(0, 1)

    def _by_direction(self, name: str, layer: int) -> list[Tensor]:
        suffixes = ("", "_reverse")[: self.directions]
        return [getattr(self.lstm, f"{name}_l{layer}{suffix}") for suffix in suffixes]

    def _stacked(self, name: str, layer: int) -> Tensor:
        return torch.stack(self._by_direction(name, layer))

    def _biases(self, layer: int) -> Tensor:
        # Added before they are stacked, or the two would share one gradient, and clipping would scale it twice.
        pairs = zip(self._by_direction("bias_ih", layer), self._by_direction("bias_hh", layer), strict=True)
        return torch.stack([ih + hh for ih, hh in pairs])

    def _project(self, vectors: Tensor, layer: int) -> Tensor:
        from compalign_ray.models.kernels.lstm import project

        return project(vectors, self._stacked("weight_ih", layer), self._biases(layer))

    def _with_kernels(self, inputs: Tensor, texts: Texts) -> States:
        from compalign_ray.models.kernels.lstm import recur

        every, final = recur(inputs, texts.index, texts, self._stacked("weight_hh", 0))
        for layer in range(1, self.lstm.num_layers):
            inputs = self._project(every, layer)
            every, final = recur(inputs, np.arange(len(every)), texts, self._stacked("weight_hh", layer))
        return States(texts, every, final)

    def _packed(self, vectors: Tensor, texts: Texts) -> States:
        # The packing is worked out on the host, so the device sees a few gathers and one cuDNN call.
        packing = texts.packing
        index, places, ranks = texts.send(texts.index, packing.places, packing.ranks)
        inputs = vectors.index_select(0, torch.empty_like(index).index_copy_(0, places, index))
        with _without_cudnn() if len(packing.batch_sizes) > CUDNN_STEPS else nullcontext():
            every, (h, c) = self.lstm(PackedSequence(inputs, torch.from_numpy(packing.batch_sizes)))
        final = torch.cat([*h[-self.directions :], *c[-self.directions :]], dim=1)
        return States(texts, every.data.index_select(0, places), final.index_select(0, ranks))


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Turn cuDNN off for a while. `torch.backends.cudnn.flags` would also reset its other flags, such as TF32."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
