"""`linear-probe`: logistic regression on frozen vectors of whole texts."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Batch
from compalign_ray.models.composers.pooling import masked_sum
from compalign_ray.models.controls.linear import LinearModel
from compalign_ray.models.padded_batch import AnyBatch, AnyTexts, PaddedBatch, PaddedTexts
from compalign_ray.models.views import Views

SAME_LENGTH = 0.01
"""Vectors count as normalised if their lengths vary by less than this share."""


class LinearProbe(LinearModel):
    """A view of words or tokens is pooled by its mean. A pair is [u, v, |u − v|, u · v].

    Features are standardised. Those of text vectors of one length share their spread, since an encoder that normalises
    was trained for the angles between its vectors, which a spread for each feature would change.
    """

    loss = "logistic"
    usual_c = 0.03
    column_scale = 10.0
    mean: Tensor
    spread: Tensor

    def __init__(self, views: Views, text_width: int, *, siamese: bool) -> None:
        super().__init__()
        self.views = views
        self.text_width = text_width
        self.siamese = siamese
        self.register_buffer("mean", torch.zeros(0))
        self.register_buffer("spread", torch.zeros(0))

    def fit_features(self, batches: Iterable[Batch]) -> np.ndarray | Tensor:
        pooled = torch.cat([self._pooled(batch) for batch in batches])
        self.mean = pooled.mean(0)
        spread = self._spread(pooled)
        self.spread = torch.where(spread > 1e-6, spread, 1)
        features = self._standardised(pooled)
        return features.numpy() if features.is_cpu else features

    def features(self, batch: Batch) -> np.ndarray:
        return self._standardised(self._pooled(batch)).cpu().numpy()

    def beside(self, features: np.ndarray | Tensor, columns: Tensor) -> np.ndarray | Tensor:
        if isinstance(features, Tensor):
            return torch.cat([features, columns], dim=1)
        return np.hstack([features, columns.cpu().numpy()])

    def predict(self, batch: AnyBatch) -> Tensor:
        if isinstance(batch, PaddedBatch):
            inputs = self._with_columns(self._standardised(self._pooled(batch)), batch.features)
            return inputs @ self.weight + self.bias
        return super().predict(batch)

    def _spread(self, pooled: Tensor) -> Tensor:
        # (examples, the four parts of a pair or else one, features); the text vectors come last
        parts = pooled.view(len(pooled), 4 if self.siamese else 1, -1)
        variance = parts.var(0, correction=0)
        text = slice(parts.shape[2] - self.text_width, None)
        lengths = parts[:, 0, text].norm(dim=1)
        if lengths.std(correction=0) < SAME_LENGTH * lengths.mean():
            variance[:, text] = variance[:, text].mean(1, keepdim=True)
        return variance.sqrt().flatten()

    def _standardised(self, pooled: Tensor) -> Tensor:
        return (pooled - self.mean) / self.spread

    def _pooled(self, batch: AnyBatch) -> Tensor:
        parts = [_means(vectors, batch.texts) for vectors in self.views(batch.texts)] if self.views.widths else []
        if batch.text_vectors is not None:
            parts.append(batch.text_vectors)
        pooled = torch.cat(parts, dim=1)
        if not self.siamese:
            return pooled
        u = pooled[0::2]
        v = pooled[1::2]
        return torch.cat([u, v, (u - v).abs(), u * v], dim=1)


def _means(vectors: Tensor, texts: AnyTexts) -> Tensor:
    if isinstance(texts, PaddedTexts):
        return masked_sum(texts.tokens(vectors), texts.mask) / texts.lengths.unsqueeze(1)
    return nn.functional.embedding_bag(texts.tensor(texts.index), vectors, texts.tensor(texts.bounds)[:-1])
