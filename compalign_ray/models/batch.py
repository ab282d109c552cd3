"""A batch of texts as its distinct words and an index into them.

Frozen vectors make every occurrence of a word the same input, so whatever acts on one word at a time
runs once per distinct word. A batch of 64 reviews has about five tokens for each. Beside a view of
tokens in context, no two occurrences are alike, and each token counts as a word of its own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.arrays import runs
from compalign_ray.models.packing import Packing
from compalign_ray.models.pieces import Pieces
from compalign_ray.models.roles import Marking
from compalign_ray.models.shards import Shards
from compalign_ray.models.transfer import DeviceCache
from compalign_ray.models.trees.levels import Levels

_FROM_LENGTHS = ("bounds", "owners", "places", "packing")
"""The cached properties of `Texts` that do not depend on its words."""


@dataclass(frozen=True)
class Texts:
    """Texts end to end, without padding. The arrays are the host's, and `tensor` gives each on the device."""

    words: np.ndarray
    """(words,) the vocabulary id of each distinct word."""
    index: np.ndarray
    """(tokens,) each token's place in `words`."""
    lengths: np.ndarray
    """(texts,) each at least 1."""
    device: torch.device
    trees: Levels | None = None
    roles: np.ndarray | None = None
    """(tokens,) where each stands among the two entities, in a task that has them."""
    token_views: Mapping[str, Shards] = field(default_factory=dict)
    rows: np.ndarray | None = None
    """(words,) each one's row in the token views, if there are any."""
    cache: DeviceCache = field(default_factory=DeviceCache, repr=False)

    @classmethod
    def of(cls, tokens: np.ndarray, lengths: np.ndarray, device: torch.device) -> Self:
        # This gives what `np.unique` would, without the sort that took most of the host's time for a GPU's step.
        present = np.zeros(int(tokens.max(initial=0)) + 1, bool)
        present[tokens] = True
        words = np.flatnonzero(present)
        places = np.empty(len(present), np.int64)
        places[words] = np.arange(len(words))
        return cls(words, places[tokens], lengths.astype(np.int64), device)

    @classmethod
    def in_context(
        cls,
        tokens: np.ndarray,
        lengths: np.ndarray,
        device: torch.device,
        views: Mapping[str, Shards],
        rows: np.ndarray,
    ) -> Self:
        index = np.arange(len(tokens))
        return cls(tokens.astype(np.int64), index, lengths.astype(np.int64), device, token_views=views, rows=rows)

    def commonest(self, count: int) -> Self:
        """Keep only so many words, for looking up their vectors. Tokens in context are taken evenly."""
        if self.rows is None:
            kept = np.sort(np.argsort(-np.bincount(self.index), kind="stable")[:count])
            return replace(self, words=self.words[kept])
        step = -(-len(self.words) // count)
        return replace(self, words=self.words[::step], rows=self.rows[::step])

    def reindexed(self, words: np.ndarray, index: np.ndarray) -> Self:
        """Return texts of the same lengths over other words. What follows from the lengths is not sent again."""
        other = replace(self, words=words, index=index)
        vars(other).update({name: value for name, value in vars(self).items() if name in _FROM_LENGTHS})
        return other

    def tensor(self, array: np.ndarray) -> Tensor:
        """Return an array on the device. This costs no copy if it is one of `arrays`. Never write to the result."""
        return self.cache.tensor(array, self.device)

    def send(self, *arrays: np.ndarray) -> list[Tensor]:
        """Return several arrays on the device, for at most one copy. They must not be changed afterwards."""
        self.cache.send(arrays, self.device)
        return [self.tensor(array) for array in arrays]

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays that go to a GPU with the batch."""
        arrays = [self.words, self.index, self.lengths, self.bounds, self.owners, self.places, self.word_shares]
        arrays += [self.packing.ranks, self.packing.places, *self._token_arrays.values()]
        if self.trees is not None:
            arrays += self.trees.arrays()
        if self.roles is not None:
            arrays += self.marking
        return arrays

    @cached_property
    def bounds(self) -> np.ndarray:
        """(texts + 1,) where each text starts, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def owners(self) -> np.ndarray:
        """(tokens,) the text that each token belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def places(self) -> np.ndarray:
        """(tokens,) 0, 1, 2, …: the `index` of texts in which each token has a vector of its own."""
        return np.arange(len(self.index))

    @cached_property
    def packing(self) -> Packing:
        return Packing.of(self.lengths)

    @cached_property
    def marking(self) -> Marking:
        return Marking.of(self.index, self.roles, self.bounds[:-1])

    @cached_property
    def _token_arrays(self) -> dict[str, np.ndarray]:
        if self.rows is None:
            return {}
        return {name: view.request(self.rows, self.device) for name, view in self.token_views.items()}

    def token_view(self, name: str) -> Tensor:
        """Return a token view's vectors, (words, width)."""
        if self.rows is None:
            raise ValueError(f"The view {name} has a vector only for a word in a text.")
        return self.token_views[name].vectors(self.tensor(self._token_arrays[name]))

    @property
    def word_ids(self) -> Tensor:
        return self.tensor(self.words)

    @property
    def text_shares(self) -> Tensor:
        """(texts,) each text's weight in a mean over them."""
        return torch.full(self.lengths.shape, 1 / len(self.lengths), device=self.device)

    @property
    def shares(self) -> Tensor:
        """(words,) each distinct word's share of the tokens."""
        return self.tensor(self.word_shares)

    @cached_property
    def word_shares(self) -> np.ndarray:
        """The host's array of `shares`."""
        return (np.bincount(self.index, minlength=len(self.words)) / len(self.index)).astype(np.float32)

    def parts(self, tokens: int) -> Iterator[Self]:
        """Yield the same texts in smaller batches that still index the same `words`."""
        for run in runs(self.lengths, tokens):
            if run.stop - run.start == len(self.lengths):
                yield self
                return
            index = self.index[self.bounds[run.start] : self.bounds[run.stop]]
            part = type(self)(self.words, index, self.lengths[run], self.device)
            if self.device.type != "cpu":
                part.send(*part.arrays())
            yield part


@dataclass(frozen=True, eq=False)
class Batch:
    texts: Texts
    """For a siamese pair task, each first text is followed by its second."""
    labels: Tensor
    """A class, or a distribution over the classes, for each example or each labelled phrase."""
    class_weights: Tensor | None = None
    with_unlabelled: Texts | None = None
    """`texts` and as many without a label, where the task has such."""
    text_vectors: Tensor | None = None
    """The text-level views of each example's text, or of its two texts."""
    criterion: Callable[..., Tensor] = torch.nn.functional.cross_entropy
    """The task's loss. It takes the logits, `labels`, `weight` and perhaps `reduction="none"`, as torch's do."""
    raw: Sequence[str] = ()
    """The texts as they were written, for a model that asks for them."""
    pieces: Sequence[Pieces] = ()
    """Each example as each encoder that the model trains would cut it. A pair is one sequence."""
    weight: float = 1.0
    """What the criterion divides by: the number of labels, or the sum of their classes' weights."""
    derived: Sequence[Sequence[np.ndarray]] = ()
    """What `Model.derive` gave for this batch, if that was sent to a GPU with it."""
    features: Tensor | None = None
    """(examples, width) the code of each example's numeric and categorical columns, if the task has any."""

    @property
    def consensus_texts(self) -> Texts:
        return self.with_unlabelled or self.texts

    def loss(self, logits: Tensor) -> Tensor:
        return self.criterion(logits, self.labels, weight=self.class_weights)

    def on_device(self, derived: Sequence[Sequence[np.ndarray]]) -> Self:
        """Send a batch whose tensors are still the host's to the device of its texts, all in one copy."""
        cache = DeviceCache()
        texts = replace(self.texts, cache=cache, trees=self.texts.trees and replace(self.texts.trees, cache=cache))
        together = self.with_unlabelled and replace(self.with_unlabelled, cache=cache)
        tensors = {name: value.numpy() for name, value in vars(self).items() if isinstance(value, Tensor)}
        texts.send(*texts.arrays(), *(together.arrays() if together else ()), *tensors.values(), *chain(*derived))
        moved: dict[str, Any] = {name: texts.tensor(array) for name, array in tensors.items()}
        return replace(self, texts=texts, with_unlabelled=together, derived=derived, **moved)
