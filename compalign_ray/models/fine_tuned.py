"""A pretrained encoder that is trained with the task's head."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.arrays import like_lengths
from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.padded_batch import AnyBatch, PaddedBatch, PaddedPieces
from compalign_ray.models.pieces import Pieces

PADDED_PLACES = {"cpu": 512, "cuda": 32_768}
"""A batch goes through an encoder in groups of like length, each padded to at most this many places."""


class _Group(NamedTuple):
    """Examples that are padded together. The first three arrays are (examples, time)."""

    ids: np.ndarray
    type_ids: np.ndarray
    mask: np.ndarray
    real: np.ndarray
    """The places in the flattened mask that are not padding."""

    @classmethod
    def of(cls, pieces: Pieces) -> Self:
        ids, type_ids, mask = pieces.padded()
        return cls(ids, type_ids, mask, np.flatnonzero(mask))


class FineTuned(Model):
    """Each encoder maps padded pieces to one vector for each example. The head reads those side by side."""

    def __init__(self, encoders: Sequence[nn.Module], head: nn.Module, noise: InputNoise) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.head = head
        self.noise = noise
        self.capturable = all(encoder.capturable for encoder in encoders)

    def before_epoch(self, epoch: int, batches: Callable[[], Iterable[Batch]]) -> Iterator[None]:
        """Do what an epoch needs first, and yield between its parts. `batches` gives the train split in order."""
        yield from ()

    def group_places(self, device: torch.device) -> int:
        return PADDED_PLACES[device.type]

    def derive(self, batch: Batch) -> list[list[np.ndarray]]:
        """Return, for each encoder, the order that undoes its grouping, and then the arrays of each group."""
        derived = []
        for pieces in batch.pieces:
            groups = like_lengths(pieces.lengths, self.group_places(batch.texts.device))
            padded = [_Group.of(pieces.take(group)) for group in groups]
            derived.append([np.argsort(np.concatenate(groups)), *chain(*padded)])
        return derived

    def predict(self, batch: AnyBatch) -> Tensor:
        return self.head(self.roots(batch), features=batch.features)

    def roots(self, batch: AnyBatch) -> Tensor:
        """Return the encoders' vectors side by side, (examples, width)."""
        if isinstance(batch, PaddedBatch):
            roots = [self._encode_padded(*pair) for pair in zip(self.encoders, batch.pieces, strict=True)]
        else:
            pairs = zip(self.encoders, batch.derived or self.derive(batch), strict=True)
            roots = [self._encode(encoder, *batch.texts.send(*arrays)) for encoder, arrays in pairs]
        return torch.cat(roots, dim=1)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self, self.noise)]

    def _encode_padded(self, encoder: Any, pieces: PaddedPieces) -> Tensor:
        return encoder(*pieces, partial(self.noise.on_padded, mask=pieces.mask), static=True)

    def _encode(self, encoder: Any, order: Tensor, *groups: Tensor) -> Tensor:
        size = len(_Group._fields)
        roots = [self._encode_group(encoder, *groups[start : start + size]) for start in range(0, len(groups), size)]
        return torch.cat(roots).index_select(0, order)

    def _encode_group(self, encoder: Any, ids: Tensor, type_ids: Tensor, mask: Tensor, real: Tensor) -> Tensor:
        def perturb(embeddings: Tensor) -> Tensor:
            # (examples · time, width)
            flat = embeddings.flatten(0, 1)
            owners = real // mask.shape[1]
            return flat.index_copy(0, real, self.noise.on_rows(flat[real], owners)).view_as(embeddings)

        return encoder(ids, type_ids, mask, perturb)
