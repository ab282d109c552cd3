"""A batch as tensors of a static shape. A model reads it with no numpy and no look at any value.

So a step on one such batch can be captured as a CUDA graph, and replayed on any other of that shape.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Batch, Texts


@dataclass(frozen=True, eq=False)
class PaddedTexts:
    """The counterpart of `Texts`. Padding is made of valid words and texts, so it gives only finite numbers."""

    word_ids: Tensor
    """(words,) the vocabulary id of each distinct word."""
    index: Tensor
    """(texts, time) each token's place in `word_ids`. Past the end of a text it is any valid place."""
    lengths: Tensor
    """(texts,) each at least 1."""
    shares: Tensor = field(default_factory=lambda: torch.empty(0))
    """(words,) each word's share of the tokens, and 0 for padding. Only consensus reads it."""
    text_shares: Tensor = field(default_factory=lambda: torch.empty(0))
    """(texts,) the same for each text."""
    roles: Tensor | None = None
    """(texts, time) where each token stands among the two entities, in a task that has them."""
    token_vectors: Mapping[str, Tensor] = field(default_factory=dict)
    """The vectors of each token view, (words, width)."""

    @cached_property
    def mask(self) -> Tensor:
        """(texts, time) true at tokens."""
        return torch.arange(self.index.shape[1], device=self.index.device) < self.lengths.unsqueeze(1)

    def token_view(self, name: str) -> Tensor:
        return self.token_vectors[name]

    def tokens(self, vectors: Tensor) -> Tensor:
        """Give each place its word's vector: (words, width) becomes (texts, time, width)."""
        return nn.functional.embedding(self.index, vectors)

    def reindexed(self, index: Tensor) -> Self:
        """Return the same texts as places in other vectors, for a composer. Their words can no longer be looked up."""
        return replace(self, index=index)


class PaddedPieces(NamedTuple):
    """The inputs of an encoder, each (examples, time)."""

    ids: Tensor
    type_ids: Tensor
    mask: Tensor


class PaddedTargets(NamedTuple):
    labels: Tensor
    scales: Tensor
    """(examples,) the factor of each one's loss in the batch's mean. It is 0 for those that only fill the batch."""
    class_weights: Tensor | None
    criterion: Callable[..., Tensor]


@dataclass(frozen=True, eq=False)
class PaddedBatch:
    """The counterpart of `Batch`. `Model.predict` needs no targets."""

    sequences: Sequence[PaddedTexts] = ()
    """The texts and then, where the task has unlabelled ones, both together. A fine-tuned encoder reads neither."""
    text_vectors: Tensor | None = None
    pieces: Sequence[PaddedPieces] = ()
    targets: PaddedTargets | None = None
    features: Tensor | None = None

    @property
    def texts(self) -> PaddedTexts:
        return self.sequences[0]

    @property
    def consensus_texts(self) -> PaddedTexts:
        return self.sequences[-1]

    def loss(self, logits: Tensor) -> Tensor:
        labels, scales, class_weights, criterion = cast(PaddedTargets, self.targets)
        losses = criterion(logits, labels, weight=class_weights, reduction="none")
        return (losses.view(len(scales), -1).sum(1) * scales).sum()


AnyTexts = Texts | PaddedTexts
AnyBatch = Batch | PaddedBatch
