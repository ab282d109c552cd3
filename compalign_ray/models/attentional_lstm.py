"""The AttentionalLSTM block (Zhu, §3.1), which all five of the thesis's models share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.lstm import BiLSTM, LSTMSettings, States, uses_kernels
from compalign_ray.models.settings import choice, setting, whole


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(LSTMSettings):
    attention_heads: int = setting(4, whole(1, 64))
    """d_w."""
    attention: str = setting("softmax", choice("softmax", "linear"))
    """Eq. 3.2 is `linear`: it has no softmax, so A grows with the length of the text."""
    readout: str = setting("full", choice("full", "attention"))
    """[A, h_N, c_N] as in §3.1, or A alone as in §3.2 and §3.3."""


class AttentionalLSTM(Composer):
    def __init__(self, width: int, settings: AttentionSettings) -> None:
        super().__init__()
        self.softmax, self.full = settings.attention == "softmax", settings.readout == "full"
        self.lstm = BiLSTM(width, settings)
        self.attention = nn.Linear(self.lstm.width, settings.attention_heads, bias=False)
        self.summary_width = settings.attention_heads * self.lstm.width
        self.width = self.summary_width + 2 * self.lstm.width * self.full

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        parts = [(self._attend(states).flatten(1), states.final) for states in self.lstm(vectors, texts)]
        attended, final = (torch.cat(column) for column in zip(*parts, strict=True))
        return Composed(torch.cat([attended, final], dim=1) if self.full else attended, attended)

    def _attend(self, states: States) -> Tensor:
        """w = HW and A = wᵀH: (texts, d_w, d_h)."""
        texts = states.texts
        if uses_kernels(states.every):
            from compalign_ray.models.kernels.attention import Attend

            return Attend.apply(states.every, self.attention.weight, texts.bounds, self.softmax)
        real = np.arange(texts.lengths.max()) < texts.lengths[:, None]
        # (texts, longest, d_h), zero past each text's end
        h = states.every.new_zeros(real.size, self.lstm.width)
        h = h.index_copy(0, texts.tensor(np.flatnonzero(real)), states.every).unflatten(0, real.shape)
        # (texts, longest, d_w)
        w = self.attention(h)
        if self.softmax:
            w = w.masked_fill(texts.tensor(~real).unsqueeze(2), -torch.inf).softmax(dim=1)
        return w.transpose(1, 2) @ h
