"""Train only a transformer's highest layers, over the states of the frozen ones below."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from compalign_ray.encoders.blocks import blocks_of, embed, run_packed, run_padded

MOST_KEPT_BYTES = 500_000_000
"""A trial keeps about so many bytes of frozen states, which is 325,000 pieces at a width of 384."""


def freeze_lower_layers(transformer: nn.Module, tuned_share: float) -> int:
    """Freeze all but the highest layers, of which at least one is left. Return the number of frozen layers."""
    # In every family, the first number in a weight's name is that of its layer.
    found = {weight: re.search(r"\.(\d+)\.", name) for name, weight in transformer.named_parameters()}
    layers = {weight: int(match[1]) if match else -1 for weight, match in found.items()}
    count = max(layers.values()) + 1
    frozen = count - max(1, math.floor(tuned_share * count + 0.5))
    for weight, layer in layers.items():
        weight.requires_grad_(layer >= frozen)
    return frozen


class UpperLayers:
    """Runs a transformer's blocks in two parts. On a CPU, the frozen part reads each training text only once."""

    def __init__(self, transformer: Any, frozen: int) -> None:
        self.transformer = transformer
        blocks = blocks_of(transformer)
        self.frozen_blocks = blocks[:frozen]
        self.tuned_blocks = blocks[frozen:]
        self.kept: dict[bytes, Tensor] = {}
        """The frozen states [pieces, width] of each text that was kept, by its pieces."""
        self.kept_bytes = 0

    @property
    def keeps_more(self) -> bool:
        return bool(self.frozen_blocks) and self.kept_bytes < MOST_KEPT_BYTES

    def keep(self, ids: Tensor, type_ids: Tensor | None, mask: Tensor) -> None:
        states = self._frozen_states(ids, type_ids, mask, run_packed)
        for key, text_states, real in zip(_keys(ids, type_ids, mask), states, mask, strict=True):
            self.kept[key] = text_states[real]
            self.kept_bytes += self.kept[key].nbytes

    def states(
        self,
        ids: Tensor,
        type_ids: Tensor | None,
        mask: Tensor,
        perturb: Callable[[Tensor], Tensor],
        static: bool,
        readings: Tensor | None,
    ) -> Tensor:
        """Do as `Network.states`. `perturb` may change the states that the first trained layer reads."""
        run = run_packed if mask.is_cpu and not static else run_padded
        # Scoring recalls nothing, so that a trial's scores do not depend on what it has kept.
        recalls = run is run_packed and self.transformer.training
        keys = _keys(ids, type_ids, mask) if recalls else []
        if keys and all(key in self.kept for key in keys):
            states = pad_sequence([self.kept[key] for key in keys], batch_first=True)
        else:
            states = self._frozen_states(ids, type_ids, mask, run)
        if readings is not None:
            states, mask = states[readings], mask[readings]
        return run(self.transformer, self.tuned_blocks, perturb(states), mask)

    def _frozen_states(self, ids: Tensor, type_ids: Tensor | None, mask: Tensor, run: Callable[..., Tensor]) -> Tensor:
        return run(self.transformer, self.frozen_blocks, embed(self.transformer, ids, type_ids), mask)


def _keys(ids: Tensor, type_ids: Tensor | None, mask: Tensor) -> list[bytes]:
    pieces = ids if type_ids is None else torch.stack([ids, type_ids], dim=2)
    return [row[real].tobytes() for row, real in zip(pieces.numpy(), mask.numpy(), strict=True)]
