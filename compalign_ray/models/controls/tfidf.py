"""The retired `tfidf-linear`: a linear model over the tf-idf of case-folded words and bigrams.

It only predicts, from stored weights. Those cannot become `ngram-linear`'s, which cuts a text into other words.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.context import Context


def count_terms(texts: Texts, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct (text, term), by text, with its count. A bigram's key holds both words' ids."""
    words, owners = folded[texts.words][texts.index].astype(np.int64), texts.owners
    within = owners[1:] == owners[:-1]
    keys, index = np.unique(np.concatenate([words, ((words[:-1] + 1) << 32 | words[1:])[within]]), return_inverse=True)
    pairs, counts = np.unique(np.concatenate([owners, owners[1:][within]]) * len(keys) + index, return_counts=True)
    return pairs // len(keys), keys[pairs % len(keys)], counts


class TfidfLinear(Model):
    """Weights are (1 + log tf) · idf at unit length, as scikit-learn's `sublinear_tf`. A pair has two sets."""

    terms: Tensor
    idf: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.folded = context.folded
        self.sides = 1 + context.siamese
        self.register_buffer("terms", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("idf", torch.zeros(0))
        self.weight = nn.Parameter(torch.zeros(0, context.classes))
        self.bias = nn.Parameter(torch.zeros(context.classes))
        self.register_load_state_dict_pre_hook(_take_shapes)

    def predict(self, batch: Batch) -> Tensor:
        texts = batch.texts
        owners, keys, counts = texts.send(*count_terms(texts, self.folded))
        places = torch.searchsorted(self.terms, keys).clamp(max=len(self.terms) - 1)
        values = (1 + counts.log()) * self.idf[places] * (self.terms[places] == keys)
        norms = values.new_zeros(len(texts.lengths)).index_add_(0, owners, values.square()).sqrt().clamp(min=1e-12)
        starts = torch.searchsorted(owners, torch.arange(0, len(norms), self.sides, device=owners.device))
        rows, weights = places + owners % self.sides * len(self.terms), values / norms[owners]
        return (
            nn.functional.embedding_bag(rows, self.weight, starts, mode="sum", per_sample_weights=weights) + self.bias
        )

    def phases(self) -> list[Phase]:
        return []


def _take_shapes(model: TfidfLinear, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Give the tensors the shapes of the stored ones, which alone know how many terms there are."""
    for name in ("terms", "idf", "weight"):
        tensor = getattr(model, name)
        tensor.data = tensor.new_empty(state[prefix + name].shape)
