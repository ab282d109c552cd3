"""Generated reviews for the GPU benchmark, with Zipf-distributed words and a label that has to be learned."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from compalign_ray.models.shards import Shards
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.shape import Shape

WORD_VIEWS = "F+G+W"
TOKEN_VIEW = "T"
WORD_WIDTH = 300
TOKEN_WIDTH = 384
CUES = 40
"""The last words of the vocabulary are cues. The even ones speak for class 0, and the odd ones for class 1."""
CUE_SHARE = 0.1
CUE_RELIABILITY = 0.65
"""The chance that a cue speaks for its text's class. Counting the cues of a review is right nine times in ten."""


@dataclass(frozen=True)
class Corpus:
    documents: int
    words: int
    longest: int

    def shape(self) -> Shape:
        norms = dict.fromkeys(WORD_VIEWS.split("+"), WORD_WIDTH**0.5)
        return Shape(2, "accuracy", self.words, norms, {}, token_widths={TOKEN_VIEW: TOKEN_WIDTH})


@cache
def word_vectors(corpus: Corpus, view: str) -> torch.Tensor:
    """Return random vectors, in which the cues of one class lie close together."""
    generator = torch.Generator().manual_seed(ord(view))
    width = TOKEN_WIDTH if view == TOKEN_VIEW else WORD_WIDTH
    vectors = torch.randn(corpus.words, width, generator=generator)
    vectors[-CUES:] += torch.randn(2, width, generator=generator).repeat(CUES // 2, 1)
    return vectors


@cache
def splits(corpus: Corpus, views: str) -> dict[str, Examples]:
    """Return `train`, and a `dev` of a quarter of its size."""
    rng = np.random.default_rng(0)
    made = {}
    for name, count in {"train": corpus.documents, "dev": max(corpus.documents // 4, 2)}.items():
        labels = np.arange(count) % 2
        lengths = rng.lognormal(5.35, 0.65, count).astype(np.int64).clip(1, corpus.longest)
        total = lengths.sum()
        sides = labels.repeat(lengths) ^ (rng.random(total) > CUE_RELIABILITY)
        cues = corpus.words - CUES + 2 * rng.integers(CUES // 2, size=total) + sides
        tokens = np.where(rng.random(total) < CUE_SHARE, cues, rng.zipf(1.25, total) % (corpus.words - CUES))
        made[name] = Examples(tokens.astype(np.int32), lengths[:, None], labels)
        if views == TOKEN_VIEW:
            vectors = word_vectors(corpus, TOKEN_VIEW).half().numpy()[tokens]
            made[name] = replace(made[name], token_views={TOKEN_VIEW: Shards([vectors])})
    return made
