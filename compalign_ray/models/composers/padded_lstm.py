"""cuDNN's LSTM over padded texts, with the final states that it would give if it knew their lengths.

cuDNN takes lengths only from the host, which a graph would freeze. So it runs over the padding too, and a further
input holds c there. The forward direction then ends with each text's own c_N, and the backward one meets each text's
last word with zeros.
"""

import warnings

import torch
from torch import Tensor, nn

from compalign_ray.models.padded_batch import PaddedTexts

_HOLD = (-1e4, 1e4, 0.0, 0.0)
"""Added to the gates i, f, g and o, this shuts the first and opens the second, so that c stays exactly as it is."""
_FLAG_WIDTH = 8
"""The inputs that are added to say where padding is. One would do, but tensor cores want multiples of 8."""


def run_over_padding(lstm: nn.LSTM, vectors: Tensor, texts: PaddedTexts) -> tuple[Tensor, Tensor, Tensor]:
    """Return every h_t, (texts, time, directions · H), and the final h and c, each (texts, directions, H)."""
    size = lstm.hidden_size
    directions = 1 + lstm.bidirectional
    # (time, texts, 1)
    padding = ~texts.mask.T.unsqueeze(2)
    flags = nn.functional.pad(padding.to(vectors.dtype), (0, _FLAG_WIDTH - 1))
    hold = torch.cat([vectors.new_full((size, _FLAG_WIDTH), value) for value in _HOLD])
    zeros = vectors.new_zeros(directions, texts.index.shape[0], size)
    every = texts.tokens(vectors).transpose(0, 1)
    for layer in range(lstm.num_layers):
        weights = []
        for weight_ih, *others in lstm.all_weights[layer * directions : (layer + 1) * directions]:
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
                train=lstm.training,
                bidirectional=lstm.bidirectional,
                batch_first=False,
            )
    every = every.masked_fill(padding, 0).transpose(0, 1)
    # Only c is held, so the forward direction's final h is read at each text's last token.
    last = every[:, :, :size].gather(1, (texts.lengths - 1).view(-1, 1, 1).expand(-1, 1, size))
    return every, torch.cat([last, h[1:].transpose(0, 1)], dim=1), c.transpose(0, 1)
