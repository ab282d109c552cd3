"""`fine-tune` and `quick-tune` as taggers. A token's vector is the mean of its pieces' last states.

For roles, the trained layers read a sentence once for each predicate, with a learned mark added to that word's pieces.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.arrays import like_lengths, ranges
from compalign_ray.models.batch import Batch
from compalign_ray.models.context import Context
from compalign_ray.models.fine_tuned import FineTuned
from compalign_ray.models.pieces import TokenPieces
from compalign_ray.models.quick_tuned import FastHead, QuickTuned, UpperLayerSettings
from compalign_ray.models.taggers.base import Tagger
from compalign_ray.models.taggers.frames import Frames, TaggedBatch

CRF_PACE = 100.0
"""An encoder's learning rate is far too small for moves that start at zero."""
MARK_SIZE = 0.5
"""The mark starts at this share of the length of the vector that it is added to."""


class _Group(NamedTuple):
    """Windows of like length. A reading is one of them in one frame."""

    ids: np.ndarray
    """(windows, time), as is the mask."""
    mask: np.ndarray
    readings: np.ndarray
    """(readings,) each one's window."""
    real: np.ndarray
    """The places among the flattened readings that are not padding."""
    marked: np.ndarray
    """For each of those, whether it is a piece of the frame's predicate."""


class _Layout(NamedTuple):
    groups: list[_Group]
    places: np.ndarray
    """The pieces of each row's token, end to end, as places among the flattened readings of all the groups."""
    starts: np.ndarray
    """(rows,) where each row's start in `places`."""

    @classmethod
    def of(cls, pieces: TokenPieces, frames: Frames, group_places: int) -> Self:
        windows = pieces.windows
        counts = frames.counts.repeat(pieces.window_counts)
        grouped = like_lengths(windows.lengths, group_places * len(counts) // counts.sum())
        # Each window's padded length, and the place at which its first reading starts.
        times = np.empty(len(counts), np.int64)
        for group in grouped:
            times[group] = windows.lengths[group].max()
        order = np.concatenate(grouped)
        ends = np.empty_like(times)
        ends[order] = np.cumsum((counts * times)[order])
        firsts = ends - counts * times

        tokens = frames.row_tokens
        first_windows = np.cumsum(pieces.window_counts) - pieces.window_counts
        window = first_windows[frames.row_sentences] + pieces.token_windows[tokens]
        frame = ranges(np.zeros_like(frames.counts), frames.counts).repeat(frames.frame_lengths)
        sizes = pieces.token_sizes[tokens].astype(np.int64)
        places = ranges(firsts[window] + frame * times[window] + pieces.token_starts[tokens], sizes)
        is_marked = np.zeros(ends.max(), bool)
        is_marked[places[(frames.offsets == 0).repeat(sizes)]] = True

        groups = []
        for group in grouped:
            ids, _, mask = windows.take(group).padded()
            readings = np.arange(len(group)).repeat(counts[group])
            real = np.flatnonzero(mask[readings])
            groups.append(_Group(ids, mask, readings, real, is_marked[firsts[group[0]] + real]))
        return cls(groups, places, np.cumsum(sizes) - sizes)


class TunedTagger(Tagger):
    """`tuned` holds the encoders, the head and the noise, and decides which layers are trained."""

    def __init__(self, context: Context, tuned: FineTuned) -> None:
        super().__init__(context, CRF_PACE)
        self.tuned = tuned
        self.noise = tuned.noise
        widths = [encoder.layer_width for encoder in tuned.encoders] if context.tagging.predicates else []
        self.marks = nn.ParameterList(torch.randn(width) / math.sqrt(width) for width in widths)

    @classmethod
    def of(cls, context: Context, *, quick: bool) -> Self:
        encoders: list[Any] = [load() for load in context.encoders]
        head = FastHead(context.head(sum(encoder.layer_width for encoder in encoders)))
        kind = partial(QuickTuned, settings=UpperLayerSettings.pick(context.params)) if quick else FineTuned
        return cls(context, kind(encoders, head, context.input_noise()))

    @property
    def encoders(self) -> Any:
        return self.tuned.encoders

    def before_epoch(self, epoch: int, batches: Callable[[], Iterable[Batch]]) -> Iterator[None]:
        def of_windows() -> Iterator[Batch]:
            for batch in batches():
                yield replace(batch, pieces=[cast(TokenPieces, pieces).windows for pieces in batch.pieces])

        return self.tuned.before_epoch(epoch, of_windows)

    def scores(self, batch: TaggedBatch) -> Tensor:
        return self.tuned.head(torch.cat([self._rows(number, batch) for number in range(len(self.encoders))], dim=1))

    def _rows(self, number: int, batch: TaggedBatch) -> Tensor:
        """Return one encoder's vector for each row. A token of which its tokenizer leaves nothing gets zeros."""
        texts = batch.texts
        pieces = cast(TokenPieces, batch.pieces[number])
        layout = _Layout.of(pieces, batch.frames, self.tuned.group_places(texts.device))
        states = torch.cat([self._read(number, *texts.send(*group)) for group in layout.groups])
        places, starts = texts.send(layout.places, layout.starts)
        return nn.functional.embedding_bag(places, states, starts, mode="mean")

    def _read(self, number: int, ids: Tensor, mask: Tensor, readings: Tensor, real: Tensor, marked: Tensor) -> Tensor:
        def perturb(inputs: Tensor) -> Tensor:
            # (readings · time, width)
            flat = inputs.flatten(0, 1)
            vectors = self.noise.on_rows(flat[real], real // mask.shape[1])
            if self.marks:
                sizes = MARK_SIZE * vectors.detach().norm(dim=1) * marked
                # Some families' embeddings are narrower than their layers.
                vectors = vectors + sizes.unsqueeze(1) * self.marks[number][: vectors.shape[1]]
            return flat.index_copy(0, real, vectors.to(flat.dtype)).view_as(inputs)

        return self.encoders[number].states(ids, None, mask, perturb, readings=readings).flatten(0, 1)
