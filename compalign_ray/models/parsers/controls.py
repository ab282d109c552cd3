"""Parsers that learn no weights."""

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.models.base import Model, Phase
from compalign_ray.models.parsers.cvg import candidates_of
from compalign_ray.models.parsers.syntax import Sentences

COMMONEST_CHAIN = 1


class _Fixed(Model):
    def phases(self) -> list[Phase]:
        return []


class LikeliestTree(_Fixed):
    """The PCFG alone."""

    def predict(self, batch: Sentences) -> np.ndarray:
        return candidates_of(batch).spans(np.zeros_like(batch.texts.lengths))


class RightBranching(_Fixed):
    """Every word but the last opens a bracket of the commonest category, which the sentence's end closes."""

    def predict(self, batch: Sentences) -> np.ndarray:
        lengths = batch.texts.lengths
        owners = np.repeat(np.arange(len(lengths)), lengths - 1)
        starts = ranges(np.zeros_like(lengths), lengths - 1)
        return np.stack([owners, starts, lengths[owners], np.full_like(owners, COMMONEST_CHAIN)], axis=1)
