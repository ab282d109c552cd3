"""The adapter that lets an ordinary module over padded batches be a composer."""

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.arrays import like_lengths
from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.own.probing import described, has_rows, is_capturable, probe
from compalign_ray.models.padded_batch import PaddedTexts

SCORING_PLACES = 32_768
"""Without gradients, texts of like length are padded to this many places at a time, so a batch can be far larger."""
_PROBE = (2, 64)
"""The texts and tokens of the made-up batch that shows how wide the module's result is."""


class Padded(Composer):
    """Calls `module(vectors, mask)`, which returns (batch, features).

    `vectors` is (batch, time, width), with zeros after each text's end. `mask` is (batch, time), and true at tokens.
    """

    def __init__(self, module: nn.Module, width: int, input_dropout: float) -> None:
        super().__init__()
        self.module = module
        self.dropout = nn.Dropout(input_dropout)
        roots = probe(module, torch.zeros(*_PROBE, width), torch.ones(_PROBE, dtype=torch.bool))
        if not has_rows(roots, _PROBE[0]):
            raise TypeError(
                f"{type(module).__name__}.forward gave {described(roots)} for {_PROBE[0]} texts of {_PROBE[1]} tokens. "
                "Return one vector for each text, as a tensor of [batch, features]."
            )
        self.width = self.summary_width = roots.shape[1]
        self.capturable = is_capturable(module)

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        # The row after the last word's is zeros, and stands for padding.
        table = nn.functional.pad(self.dropout(vectors), (0, 0, 0, 1))
        lengths = texts.tensor(texts.lengths)
        starts = texts.tensor(texts.bounds)[:-1]
        if torch.is_grad_enabled():
            roots = self._compose(table, texts, starts, lengths, int(texts.lengths.max()))
        else:
            groups = like_lengths(texts.lengths, SCORING_PLACES)
            order, *members = texts.send(np.argsort(np.concatenate(groups)), *groups)
            parts = [
                self._compose(table, texts, starts[chosen], lengths[chosen], int(texts.lengths[group].max()))
                for group, chosen in zip(groups, members, strict=True)
            ]
            roots = torch.cat(parts).index_select(0, order)
        return Composed(roots, roots)

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        tokens = texts.tokens(self.dropout(vectors)).masked_fill(~texts.mask.unsqueeze(2), 0)
        roots = self.module(tokens, texts.mask)
        return Composed(roots, roots)

    def _compose(self, table: Tensor, texts: Texts, starts: Tensor, lengths: Tensor, longest: int) -> Tensor:
        steps = torch.arange(longest, device=table.device)
        # (batch, time)
        mask = steps < lengths.unsqueeze(1)
        places = (starts.unsqueeze(1) + steps).clamp_(max=len(texts.index) - 1)
        rows = texts.tensor(texts.index).take(places).masked_fill_(~mask, len(table) - 1)
        return self.module(nn.functional.embedding(rows, table), mask)
