"""The few parts of a model that take another form in a graph."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.encoders.window_reader import WindowReader
from compalign_ray.models.composers.lstm import LSTM
from compalign_ray.models.padded_batch import PaddedTexts
from compalign_ray.models.views import FrozenView

_GATES = [0, 3, 1, 2]
"""ONNX orders an LSTM's gates as input, output, forget, cell, and torch as input, forget, cell, output."""


def with_substitutes(network: nn.Module) -> Any:
    """Return a copy of a network that shares its weights, in which the classes below stand in."""
    copies: dict[int, Any] = {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())}
    for module in network.modules():
        if isinstance(module, LSTM):
            copies[id(module)] = _OnnxLSTM(module)
        elif isinstance(module, FrozenView):
            copies[id(module.matrix)] = _SplitMatrix(module.matrix)
    return copy.deepcopy(network, copies)


class _OnnxLSTM(nn.Module):
    """ONNX's own operator, which takes the texts' lengths and so skips the padding."""

    def __init__(self, module: LSTM) -> None:
        super().__init__()
        self.sizes = module.directions, module.lstm.hidden_size
        self.layers = []
        for layer in range(module.lstm.num_layers):
            names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            w, r, *biases = (
                module.stacked(name, layer).unflatten(1, (4, -1))[:, _GATES].flatten(1, 2) for name in names
            )
            self.layers.append([w, r, torch.cat(biases, dim=1)])

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor]:
        directions, size = self.sizes
        count, time = texts.index.shape
        attributes: Any = {"hidden_size": size, "direction": "bidirectional" if directions == 2 else "forward"}
        shapes = [(time, directions, count, size), (directions, count, size), (directions, count, size)]
        # (time, texts, width)
        every = nn.functional.embedding(texts.index.T, vectors)
        for weights in self.layers:
            inputs = [every, *weights, texts.lengths.int()]
            every, h, c = torch.onnx.ops.symbolic_multi_out(
                "LSTM", inputs, attributes, dtypes=[every.dtype] * 3, shapes=shapes
            )
            every = every.transpose(1, 2).flatten(2)
        return every.transpose(0, 1), torch.cat([h, c]).transpose(0, 1).flatten(1)


class _SplitMatrix:
    """A view's matrix. Its last rows, which the export has rounded to float16 already, take half the room here too."""

    def __init__(self, matrix: Tensor) -> None:
        self.first_half = int((matrix.half() != matrix).any(1).nonzero().numpy().max(initial=-1)) + 1
        self.exact = nn.functional.pad(matrix[: self.first_half], (0, 0, 0, 1))
        self.half = nn.functional.pad(matrix[self.first_half :].half(), (0, 0, 1, 0))

    def index_select(self, axis: int, words: Tensor) -> Tensor:
        """Each part gives its row of zeros for a word of the other."""
        exact = self.exact.index_select(axis, words.clamp(max=self.first_half))
        return exact + self.half.index_select(axis, (words - self.first_half + 1).clamp(min=0)).float()


class OnnxWindowReader(WindowReader):
    def token_means(self, states: Tensor, pieces: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
        """Scatter the pieces, since `embedding_bag` would become a slow loop."""
        rows = states.index_select(0, pieces)
        sums = rows.new_zeros(counts.shape[0], rows.shape[1]).scatter_add(0, owners.unsqueeze(1).expand_as(rows), rows)
        return sums / counts.unsqueeze(1)
