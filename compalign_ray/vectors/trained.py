"""Views that gensim trains on the study's own training text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.errors import InputError
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import ViewSpec

SUBWORD_BUCKETS = 200_000
_LONGEST = 10_000  # gensim drops the rest of a longer sentence


class _Sentences:
    def __init__(self, data: Encoded) -> None:
        self.words, self.train = np.array(data.words, object), data.splits["train"]

    def __iter__(self) -> Iterator[list[str]]:
        for start, length in zip(self.train.starts.ravel(), self.train.lengths.ravel(), strict=True):
            for at in range(start, start + length, _LONGEST):
                yield self.words[self.train.tokens[at : min(at + _LONGEST, start + length)]].tolist()


def train_vectors(name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter) -> Any:
    """Skip-gram, on one thread: with more, the same seed gives other vectors, and so other trial ids."""
    from gensim.models import FastText, Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    if data.train_counts().max() < spec.min_count:
        raise InputError(f"embeddings.{name}: no training word occurs {spec.min_count} times. Lower min_count.")
    with reporter.stage(f"Training {spec.train} for {name}", spec.epochs) as done:
        epochs = iter(range(1, spec.epochs + 1))

        class Counter(CallbackAny2Vec):
            def on_epoch_end(self, model: Any) -> None:
                done(next(epochs))

        options = {
            "vector_size": spec.dim,
            "window": spec.window,
            "min_count": spec.min_count,
            "epochs": spec.epochs,
        }
        kind, extra = (FastText, {"bucket": SUBWORD_BUCKETS}) if spec.train == "fasttext" else (Word2Vec, {})
        return kind(
            sentences=_Sentences(data), sg=1, workers=1, seed=seed, callbacks=[Counter()], **options, **extra
        ).wv
