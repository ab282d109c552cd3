"""The AttentionalLSTM block (Zhu, §3.1), which all five of the thesis's models share."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer, StackSettings
from compalign_ray.models.composers.lstm import LSTM, States, uses_kernels
from compalign_ray.models.padded_batch import PaddedTexts
from compalign_ray.models.settings import choice, setting, whole


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(StackSettings):
    attention_heads: int = setting(4, whole(1, 64))
    """d_w."""
    attention: str = setting("softmax", choice("softmax", "linear"))
    """Eq. 3.2 is `linear`: it has no softmax, so A grows with the length of the text."""
    readout: str = setting("full", choice("full", "attention"))
    """[A, h_N, c_N] as in §3.1, or A alone as in §3.2 and §3.3."""


class AttentionalLSTM(Composer):
    capturable = True

    def __init__(self, width: int, settings: AttentionSettings) -> None:
        super().__init__()
        self.softmax, self.full = settings.attention == "softmax", settings.readout == "full"
        self.lstm = LSTM(width, settings)
        self.attention = nn.Linear(self.lstm.width, settings.attention_heads, bias=False)
        self.summary_width = settings.attention_heads * self.lstm.width
        self.width = self.summary_width + 2 * self.lstm.width * self.full

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        parts = [(self._attend(states).flatten(1), states.final) for states in self.lstm(vectors, texts)]
        attended, final = (torch.cat(column) for column in zip(*parts, strict=True))
        return self._read_out(attended, final)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        every, final = self.lstm.padded(vectors, texts)
        # (texts, d_w, time)
        w = self.attention(every).transpose(1, 2)
        if self.softmax:
            w = w.masked_fill(~texts.mask.unsqueeze(1), -math.inf).softmax(2)
        return self._read_out((w @ every).flatten(1), final)

    def _read_out(self, attended: Tensor, final: Tensor) -> Composed:
        return Composed(torch.cat([attended, final], dim=1) if self.full else attended, attended)

    def _attend(self, states: States) -> Tensor:
        """w = HW and A = wᵀH: (texts, d_w, d_h)."""
        texts = states.texts
        if uses_kernels(states.every):
            from compalign_ray.models.kernels.attention import Attend

            return Attend.apply(states.every, self.attention.weight, texts.bounds, self.softmax)
        # Sums over each text's own tokens, since padding to one long text could fill a GPU.
        lengths, owners = texts.tensor(texts.lengths), texts.tensor(texts.owners)
        by_text = partial(torch.segment_reduce, lengths=lengths, unsafe=True)
        # (tokens, d_w)
        w = self.attention(states.every)
        if self.softmax:
            w = (w - by_text(w.detach(), "max").index_select(0, owners)).exp()
        # (texts, d_w, d_h)
        attended = by_text(w.unsqueeze(2) * states.every.unsqueeze(1), "sum")
        return attended / by_text(w, "sum").unsqueeze(2) if self.softmax else attended
