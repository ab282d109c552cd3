"""The LSTM (Zhu, eq. 3.1), in one direction or both, over a batch of distinct words."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from compalign_ray.arrays import like_lengths, ranges
from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import StackSettings
from compalign_ray.models.composers.padded_lstm import run_over_padding
from compalign_ray.models.kernels import triton_lstm
from compalign_ray.models.padded_batch import PaddedTexts

SCORING_TOKENS = {"cpu": 16_384, "cuda": 131_072}
"""Without gradients, states are made for this many tokens at a time, so a batch can be far larger."""
CUDNN_STEPS = 65_535
"""cuDNN refuses a longer text. A batch that has one runs in torch's own LSTM, which is slower."""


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
        if triton_lstm.kernel_suits(self.lstm.hidden_size, vectors.device):
            gates = self._gates(vectors, layer=0)
            return (self._fused_in_groups(gates, part) for part in parts)
        return (self._packed(vectors, part) for part in parts)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor]:
        """Return every state, (texts, time, directions · H) and zero past each end, and `States.final`."""
        vectors = self.dropout(vectors)
        if triton_lstm.kernel_suits(self.lstm.hidden_size, vectors.device):
            every, h, c = self._fused(self._gates(vectors, layer=0), texts)
        else:
            every, h, c = run_over_padding(self.lstm, vectors, texts)
        return every, torch.cat([h, c], dim=1).flatten(1)

    def _gates(self, inputs: Tensor, layer: int) -> Tensor:
        """Return W_x x + b for both directions side by side."""
        weight = self.stacked("weight_ih", layer).flatten(0, 1)
        return nn.functional.linear(inputs, weight, self._biases(layer).flatten())

    def _fused(self, word_gates: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor, Tensor]:
        """Run the Triton kernel, from the first layer's `_gates` of the distinct words."""

        def recur(gates: Tensor, layer: int) -> tuple[Tensor, Tensor, Tensor]:
            by_direction = gates.unflatten(2, (self.directions, -1))
            return triton_lstm.recur_padded(by_direction, texts.lengths, self.stacked("weight_hh", layer))

        states = recur(texts.tokens(word_gates), layer=0)
        for layer in range(1, self.lstm.num_layers):
            states = recur(self._gates(states[0], layer), layer)
        return states

    def _fused_in_groups(self, word_gates: Tensor, texts: Texts) -> States:
        """Run the Triton kernel on texts without padding. Those of like length share a launch."""
        groups = like_lengths(texts.lengths, len(texts.index))
        grids: list[np.ndarray] = []
        places = np.empty_like(texts.index)
        for group in groups:
            lengths = texts.lengths[group]
            tokens = ranges(texts.bounds[group], lengths)
            filled = ranges(np.arange(len(group)) * lengths[0], lengths)
            places[tokens] = sum(grid.size for grid in grids) + filled
            grids.append(np.arange(len(group) * lengths[0]).reshape(len(group), -1) % len(word_gates))
            grids[-1].put(filled, texts.index[tokens])
        order = np.concatenate(groups)
        token_places, ranks, sorted_lengths, *indexes = texts.send(
            places, np.argsort(order), texts.lengths[order], *grids
        )
        pairs = zip(indexes, sorted_lengths.split([len(group) for group in groups]), strict=True)
        results = [self._fused(word_gates, PaddedTexts(texts.word_ids, *pair)) for pair in pairs]
        every = torch.cat([every.flatten(0, 1) for every, _, _ in results])
        final = torch.cat([torch.cat([h, c], dim=1).flatten(1) for _, h, c in results])
        return States(texts, every.index_select(0, token_places), final.index_select(0, ranks))

    def _by_direction(self, name: str, layer: int) -> list[Tensor]:
        suffixes = ("", "_reverse")[: self.directions]
        return [getattr(self.lstm, f"{name}_l{layer}{suffix}") for suffix in suffixes]

    def stacked(self, name: str, layer: int) -> Tensor:
        """Return one of a layer's weights, such as `weight_hh`, with a first axis for the directions."""
        return torch.stack(self._by_direction(name, layer))

    def _biases(self, layer: int) -> Tensor:
        # Added before they are stacked, or the two would share one gradient, and clipping would scale it twice.
        pairs = zip(self._by_direction("bias_ih", layer), self._by_direction("bias_hh", layer), strict=True)
        return torch.stack([ih + hh for ih, hh in pairs])

    def _project(self, vectors: Tensor, layer: int) -> Tensor:
        from compalign_ray.models.kernels.lstm import project

        return project(vectors, self.stacked("weight_ih", layer), self._biases(layer))

    def _with_kernels(self, inputs: Tensor, texts: Texts) -> States:
        from compalign_ray.models.kernels.lstm import recur

        every, final = recur(inputs, texts.index, texts, self.stacked("weight_hh", 0))
        for layer in range(1, self.lstm.num_layers):
            inputs = self._project(every, layer)
            every, final = recur(inputs, np.arange(len(every)), texts, self.stacked("weight_hh", layer))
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
