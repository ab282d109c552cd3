"""Views: the tables that give a word its vectors."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.padded_batch import AnyTexts, PaddedTexts
from compalign_ray.models.settings import Settings, flag, setting

COMMON_NORM = 8.0
"""The median norm that `normalize` gives every view."""


@dataclass(frozen=True, kw_only=True)
class ViewSettings(Settings):
    normalize: bool = setting(True, flag)
    tune_embeddings: bool = setting(False, flag, added=True)


def share(matrix: np.ndarray, device: torch.device) -> Tensor:
    """Return a matrix as a tensor, without a copy on CPU. Other trials read the same memory: never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(matrix).to(device)


class View(nn.Module):
    """Maps vocabulary ids, (words,), to vectors, (words, width)."""

    width: int

    def read(self, texts: AnyTexts, words: Tensor) -> Tensor:
        """Return the vectors of a batch's words, whose ids are already on the device."""
        return self(words)


class FrozenView(View):
    """Pretrained vectors. The matrix is neither a parameter nor a buffer, so no checkpoint holds it."""

    def __init__(self, matrix: Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self.matrix = matrix
        self.scale = scale
        self.width = matrix.shape[1]

    def forward(self, words: Tensor) -> Tensor:
        return self.matrix.index_select(0, words).mul_(self.scale)


class LearnedView(View):
    """Vectors learned with the model. Training words have the lowest ids; any other word gets zeros."""

    def __init__(self, train_words: int, width: int) -> None:
        super().__init__()
        self.width = width
        # Small beside the frozen views: a rare word keeps its first value, which is only noise.
        self.weight = nn.Parameter(torch.randn(train_words, width) / math.sqrt(width))

    def forward(self, words: Tensor) -> Tensor:
        known = words < len(self.weight)
        return self.weight.index_select(0, words * known) * known.unsqueeze(1)


class TunedView(FrozenView):
    """Pretrained vectors, plus the trial's own change to those of the training words. The matrix stays as it is."""

    def __init__(self, matrix: Tensor, scale: float, train_words: int) -> None:
        super().__init__(matrix, scale)
        self.change = LearnedView(train_words, self.width)
        nn.init.zeros_(self.change.weight)

    def forward(self, words: Tensor) -> Tensor:
        return super().forward(words) + self.change(words)


class TokenView(View):
    """An encoder's vector for each token in its context. The batch brings the matrix, which differs by split."""

    def __init__(self, name: str, width: int, *, normalize: bool) -> None:
        super().__init__()
        self.name = name
        self.width = width
        self.normalize = normalize

    def read(self, texts: AnyTexts, words: Tensor) -> Tensor:
        vectors = texts.token_view(self.name).float()
        return COMMON_NORM * nn.functional.normalize(vectors) if self.normalize else vectors


class SubwordView(View):
    """An exported view, for which a batch may bring the vectors of tokens that its table lacks."""

    def __init__(self, name: str, table: FrozenView) -> None:
        super().__init__()
        self.name = name
        self.table = table
        self.width = table.width

    def forward(self, words: Tensor) -> Tensor:
        return self.table(words)

    def read(self, texts: AnyTexts, words: Tensor) -> Tensor:
        if self.name not in (texts.token_vectors if isinstance(texts, PaddedTexts) else texts.token_views):
            return self(words)
        brought = texts.token_view(self.name).float()
        return torch.where((brought != 0).any(1, keepdim=True), self.table.scale * brought, self(words))


class Views(nn.Module):
    def __init__(self, views: Sequence[View]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(views)
        self.widths = [view.width for view in views]

    def forward(self, texts: AnyTexts) -> list[Tensor]:
        """Return each view's vectors of the batch's distinct words: (words, width)."""
        words = texts.word_ids
        return [cast(View, table).read(texts, words) for table in self.tables]


def side_by_side(text_views: Sequence[Tensor]) -> Tensor | None:
    """Join the text-level views of some texts, each at the common norm. Without any, return None."""
    if not text_views:
        return None
    return COMMON_NORM * torch.cat([nn.functional.normalize(view) for view in text_views], dim=1)


def widen(vectors: Sequence[Tensor]) -> list[Tensor]:
    """Zero-pad each view to the widest, so that one network can read them all."""
    width = max(view.shape[1] for view in vectors)
    return [v if v.shape[1] == width else nn.functional.pad(v, (0, width - v.shape[1])) for v in vectors]
