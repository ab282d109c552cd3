"""`student`: a table of word pieces in int8, one convolution over three pieces, pooling, and the task's head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from compalign_ray.arrays import runs
from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.context import Context
from compalign_ray.models.controls.linear import take_shapes
from compalign_ray.models.settings import Settings, setting, whole
from compalign_ray.models.student.cutting import Cutter

WINDOW = 3
SUM_SCALE = 0.3
"""This brings the pooled sum of the pieces' vectors to about the size of the pooled filters."""
_PIECES_AT_ONCE = 8192
_INT8_MAX = 127


@dataclass(frozen=True, kw_only=True)
class StudentSettings(Settings):
    width: int = setting(192, whole(1, 4096))
    """The width of a piece's vector."""
    filters: int = setting(320, whole(1, 4096))


class Student(Model):
    """It holds its own tokenizer. Its buffers get their sizes when it is distilled or loaded."""

    tokenizer: Tensor
    """The bytes of the tokenizer's JSON."""
    pieces: Tensor
    """The tokenizer's id for each row of the table but the first, which is zeros."""
    table: Tensor
    scales: Tensor
    """A piece's vector is its row of the table times its scale."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        settings = StudentSettings.pick(context.params)
        self.register_buffer("tokenizer", torch.zeros(0, dtype=torch.uint8))
        self.register_buffer("pieces", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("table", torch.zeros(0, settings.width, dtype=torch.int8))
        self.register_buffer("scales", torch.zeros(0, 1))
        self.register_load_state_dict_pre_hook(take_shapes)
        self.convolution = nn.Linear(settings.width, WINDOW * settings.filters)
        """Gives a piece's share in the filters of the next piece, of itself and of the piece before."""
        self.root_width = settings.width + 2 * settings.filters
        self.head = context.head(self.root_width)

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.tokenizer_json, self.pieces.tolist())

    @property
    def tokenizer_json(self) -> str:
        return self.tokenizer.numpy().tobytes().decode()

    def set_pieces(self, tokenizer: str, pieces: np.ndarray) -> None:
        self.tokenizer = torch.frombuffer(bytearray(tokenizer.encode()), dtype=torch.uint8)
        self.pieces = torch.tensor(pieces, dtype=torch.int32)

    def set_table(self, vectors: Tensor) -> None:
        """Round the pieces' vectors to int8, each with a scale of its own."""
        self.scales = vectors.abs().amax(1, keepdim=True).clamp(min=1e-12) / _INT8_MAX
        self.table = (vectors / self.scales).round().to(torch.int8)

    def vectors(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.table).float() * functional.embedding(rows, self.scales)

    def compose(self, vectors: Tensor, index: np.ndarray, lengths: np.ndarray) -> Tensor:
        """Return a root for each text. `index` has the texts end to end, as places among the distinct `vectors`.

        The convolution's products are taken once for each distinct piece, which leaves three sums for each place.
        """
        starts = np.cumsum(lengths) - lengths
        before, after = np.roll(index, 1), np.roll(index, -1)
        before[starts] = after[starts + lengths - 1] = len(vectors)
        # (3 × (distinct pieces + 1), filters); the last piece is zeros, and stands beyond each text's ends
        shares = self.convolution(functional.pad(vectors, (0, 0, 0, 1))).view(WINDOW * (len(vectors) + 1), -1)
        windows = WINDOW * np.stack([before, index, after], axis=1) + np.arange(WINDOW)
        # (places, filters)
        filters = functional.embedding_bag(torch.from_numpy(windows), shares, mode="sum").relu_()
        offsets, places = torch.from_numpy(starts), torch.arange(len(index))
        return _root(
            functional.embedding_bag(torch.from_numpy(index), vectors, offsets, mode="sum"),
            functional.embedding_bag(places, filters, offsets, mode="max"),
            functional.embedding_bag(places, filters, offsets, mode="sum"),
            torch.from_numpy(lengths),
        )

    def padded_roots(self, rows: Tensor, lengths: Tensor) -> Tensor:
        """Give the same roots for rows of the shape (texts, time), which are 0 after each text's end."""
        # (texts, time + 2, width)
        vectors = self.vectors(functional.pad(rows, (1, 1)))
        before, itself, after = self.convolution(vectors).chunk(WINDOW, dim=2)
        mask = torch.arange(rows.shape[1]) < lengths.unsqueeze(1)
        # (texts, time, filters)
        filters = (before[:, :-2] + itself[:, 1:-1] + after[:, 2:]).relu() * mask.unsqueeze(2)
        return _root(vectors.sum(1), filters.amax(1), filters.sum(1), lengths)

    def roots(self, texts: Sequence[str]) -> Tensor:
        rows, lengths = self.cutter.cut(texts)
        bounds = np.append(0, np.cumsum(lengths))
        roots = []
        for run in runs(lengths, _PIECES_AT_ONCE):
            distinct, index = np.unique(rows[bounds[run.start] : bounds[run.stop]], return_inverse=True)
            roots.append(self.compose(self.vectors(torch.from_numpy(distinct)), index, lengths[run]))
        return torch.cat(roots)

    def predict(self, batch: Batch) -> Tensor:
        return self.head(self.roots(batch.raw), None, batch.features)

    def phases(self) -> list[Phase]:
        return []


def _root(summed_vectors: Tensor, highest_filters: Tensor, summed_filters: Tensor, lengths: Tensor) -> Tensor:
    counts = lengths.float().unsqueeze(1)
    return torch.cat([SUM_SCALE * summed_vectors / counts.sqrt(), highest_filters, summed_filters / counts], dim=1)
