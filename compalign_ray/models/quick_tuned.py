"""`quick-tune`: fine-tuning of an encoder's upper layers alone, which suits a CPU."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.arrays import like_lengths
from compalign_ray.models.batch import Batch
from compalign_ray.models.fine_tuned import PADDED_PLACES, FineTuned
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.settings import Settings, number, setting

PACKED_PLACES = 2048
"""On a CPU the texts of a group share rows, so its padding costs nothing and it can be larger."""
HEAD_GAIN = 10.0
"""A new head has far to go in few steps. Under Adam, inputs that are so many times larger make it so much faster."""


@dataclass(frozen=True, kw_only=True)
class UpperLayerSettings(Settings):
    tuned_share: float = setting(0.5, number(0, 1))
    """The share of the encoder's layers that is trained, from the top. At least one is."""


class QuickTuned(FineTuned):
    def __init__(
        self, encoders: Sequence[Any], head: nn.Module, noise: InputNoise, settings: UpperLayerSettings
    ) -> None:
        super().__init__(encoders, head, noise)
        for encoder in encoders:
            encoder.tune_only_upper_layers(settings.tuned_share)
        self.has_kept = False

    def group_places(self, device: torch.device) -> int:
        return PACKED_PLACES if device.type == "cpu" and self.capturable else PADDED_PLACES[device.type]

    def before_epoch(self, epoch: int, batches: Callable[[], Iterable[Batch]]) -> Iterator[None]:
        """Keep the frozen layers' states. They are made in one fixed order, so a resumed trial has the same bits."""
        if self.has_kept or not next(self.parameters()).is_cpu:
            return
        for batch in batches():
            for encoder, pieces in zip(self.encoders, batch.pieces, strict=True):
                for group in like_lengths(pieces.lengths, PACKED_PLACES):
                    encoder.keep_frozen_states(*map(torch.from_numpy, pieces.take(group).padded()))
                    yield
        self.has_kept = True


class FastHead(nn.Module):
    """The task's head, with the outputs that it would have at the start, but HEAD_GAIN times the pace."""

    def __init__(self, head: ClassHead) -> None:
        super().__init__()
        self.head = head
        first = next(module for module in head.modules() if isinstance(module, nn.Linear))
        first.weight.data /= HEAD_GAIN

    def forward(self, roots: Tensor, features: Tensor | None = None) -> Tensor:
        return self.head(HEAD_GAIN * roots, features=features)
