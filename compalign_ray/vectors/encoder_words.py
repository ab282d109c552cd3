"""A static table of words from an encoder, which reads each word by itself."""

from functools import cache
from itertools import pairwise

import numpy as np

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.encoders.view import EncoderView
from compalign_ray.inputs.cache import cached_matrix
from compalign_ray.progress import Reporter
from compalign_ray.vectors.sources import Taken


def word_matrix(view: EncoderView, data: Encoded, reporter: Reporter) -> np.ndarray:
    """Encode the study's words. Those that each split adds are encoded apart, so that test changes no bit of train."""
    encoder = cache(view.encoder)

    def rows(words: list[str]) -> np.ndarray:
        key = (view.identity, words)
        return cached_matrix("vectors", key, lambda: encoder().word_table(words, view.layers[0], view.prefix, reporter))

    bounds = sorted({0, *data.known.values()})
    return np.concatenate([rows(data.words[start:stop]) for start, stop in pairwise(bounds)])


def common_words(view: EncoderView, count: int, reporter: Reporter) -> Taken:
    """Encode up to `count` whole words of the encoder's own vocabulary."""
    if not count:
        return Taken(0, view.width, {})
    encoder = view.encoder()
    words = encoder.tokenizer.words(count)
    table = encoder.word_table(words, view.layers[0], view.prefix, reporter)
    return Taken(len(words), view.width, dict(zip(words, table, strict=True)))
