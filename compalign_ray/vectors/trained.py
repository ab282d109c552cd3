"""Views of words that gensim trains on the study's own training text."""

import importlib.metadata
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.store.migration.vectors import kept_rows
from compalign_ray.store.vectors import Arrays, VectorStore
from compalign_ray.tasks.examples import UNLABELLED
from compalign_ray.vectors.sources import Taken, spellings
from compalign_ray.vectors.subwords import Buckets, untrained_buckets

SUBWORD_BUCKETS = 200_000
_SUBWORD_LENGTHS = {"min_n": 3, "max_n": 6}
_LONGEST = 10_000  # gensim drops the rest of a longer sentence


def splits_read(spec: ViewSpec) -> list[str]:
    """Name the splits that a view is trained on. The training text comes last, so each epoch ends on it."""
    return [UNLABELLED, "train"] if spec.unlabelled else ["train"]


def recipe_of(spec: ViewSpec, data: Encoded, seed: int) -> dict[str, Any]:
    """Return what a study files trained vectors under. It names no machine and no version of gensim."""
    options = spec.model_dump(include={"train", "dim", "epochs", "window", "min_count"})
    text = "+".join(data.content_hash(split) for split in splits_read(spec))
    return {"view": options, "seed": seed, "text": text}


def cache_key(recipe: dict[str, Any]) -> tuple[Any, ...]:
    return (recipe, importlib.metadata.version("gensim"))


def check_min_count(name: str, spec: ViewSpec, highest_count: int) -> None:
    if highest_count < spec.min_count:
        raise InputError(f"embeddings.{name}: no training word occurs {spec.min_count} times. Lower min_count.")


@dataclass(frozen=True)
class WordVectors:
    """What word2vec or fastText has learned, as plain arrays."""

    words: list[str]
    vectors: np.ndarray
    has_subwords: np.ndarray
    """One boolean, which is true for fastText."""
    bucket_ids: np.ndarray
    """The buckets of subwords that training changed. The others follow from the seed."""
    buckets: np.ndarray
    pinned_words: list[str]
    """Words beyond `words` whose vectors came from subwords that are lost. See `agreeing_with`."""
    pinned: np.ndarray

    @classmethod
    def load(cls, arrays: Arrays) -> Self:
        lists = {name: json.loads(arrays[name].tobytes()) for name in ("words", "pinned_words")}
        return cls(**{**arrays, **lists})

    def arrays(self) -> Arrays:
        """Return every field as an array. A list of words becomes the bytes of its JSON."""
        return {
            name: np.frombuffer(json.dumps(value).encode(), np.uint8) if isinstance(value, list) else value
            for name, value in vars(self).items()
        }

    def take(self, wanted: Collection[str], seed: int, first: int = 0) -> Taken:
        """Return the vectors of the `wanted` words and of the `first`, which are the commonest."""
        dim = self.vectors.shape[1]
        vectors = {word: self.vectors[row] for row, word in enumerate(self.words) if row < first or word in wanted}
        if not self.has_subwords.all():
            return Taken(len(self.words), dim, vectors)
        from gensim.models.fasttext import FastTextKeyedVectors

        subwords = FastTextKeyedVectors(dim, bucket=SUBWORD_BUCKETS, **_SUBWORD_LENGTHS)
        subwords.vectors_ngrams = untrained_buckets(SUBWORD_BUCKETS, dim, seed)
        subwords.vectors_ngrams[self.bucket_ids] = self.buckets
        pinned = dict(zip(self.pinned_words, self.pinned, strict=True))
        changed = np.isin(np.arange(SUBWORD_BUCKETS), self.bucket_ids)
        options = {"shortest": subwords.min_n, "longest": subwords.max_n}
        buckets = Buckets("fasttext", options, self.buckets, changed, seed)
        return Taken(
            len(self.words), dim, vectors, lambda word: pinned[word] if word in pinned else subwords[word], buckets
        )

    def agreeing_with(self, words: list[str], matrix: np.ndarray, seed: int) -> Self:
        """Return these vectors, changed so that `words`, which include all of their own, get the rows of `matrix`."""
        rows = {word: row for row, word in enumerate(words)}
        agreeing = replace(self, vectors=matrix[[rows[word] for word in self.words]])
        others = np.flatnonzero((agreeing.take(spellings(words), seed).lookup(words) != matrix).any(1))
        return replace(agreeing, pinned_words=[words[row] for row in others], pinned=matrix[others])


def trained_words(
    name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter, store: VectorStore
) -> WordVectors:
    """Return the vectors in `store`, else those in the cache, else newly trained ones."""
    recipe = recipe_of(spec, data, seed)

    def train() -> pa.Table:
        arrays = _train(name, spec, data, seed, reporter).arrays()
        return pa.table({"safetensors": pa.array([safetensors.numpy.save(arrays)], pa.large_binary())})

    def from_cache() -> Arrays:
        table = cached("vectors", cache_key(recipe), train)
        arrays = safetensors.numpy.load(table["safetensors"][0].as_py())
        # Stored trials may have read these rows, which another CPU may have made.
        rows = kept_rows(recipe, data.words)
        if rows is None:
            return arrays
        return WordVectors.load(arrays).agreeing_with(data.words, rows, seed).arrays()

    return WordVectors.load(store.get(recipe, from_cache))


class _Sentences:
    """The training text, which gensim goes through once for its vocabulary and once in each epoch."""

    def __init__(self, data: Encoded, spec: ViewSpec) -> None:
        self.words = np.array(data.words, object)
        self.splits = [data.splits[split] for split in splits_read(spec)]

    def __iter__(self) -> Iterator[list[str]]:
        for split in self.splits:
            for start, length in zip(split.starts.ravel(), split.lengths.ravel(), strict=True):
                for at in range(start, start + length, _LONGEST):
                    yield self.words[split.tokens[at : min(at + _LONGEST, start + length)]].tolist()


def _train(name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter) -> WordVectors:
    """Train skip-gram on one thread. With more, the same seed gives other vectors, and so other trial ids."""
    from gensim.models import FastText, Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    check_min_count(name, spec, data.train_counts().max())
    no_rows = np.zeros((0, spec.dim), np.float32)
    with reporter.stage(f"Training {spec.train} for {name}", spec.epochs) as done:
        epochs = iter(range(1, spec.epochs + 1))

        class Counter(CallbackAny2Vec):
            def on_epoch_end(self, model: Any) -> None:
                done(next(epochs))

        options = {
            "sentences": _Sentences(data, spec),
            "vector_size": spec.dim,
            "window": spec.window,
            "min_count": spec.min_count,
            "epochs": spec.epochs,
            "sg": 1,
            "workers": 1,
            "seed": seed,
            "callbacks": [Counter()],
        }
        if spec.train == "word2vec":
            learned = Word2Vec(**options).wv
            bucket_ids = np.zeros(0, np.int64)
            buckets = no_rows
        else:
            learned = FastText(bucket=SUBWORD_BUCKETS, **_SUBWORD_LENGTHS, **options).wv
            untrained = untrained_buckets(SUBWORD_BUCKETS, spec.dim, seed)
            bucket_ids = np.flatnonzero((learned.vectors_ngrams != untrained).any(1))
            buckets = learned.vectors_ngrams[bucket_ids]
    has_subwords = np.array([spec.train == "fasttext"])
    return WordVectors(learned.index_to_key, learned.vectors, has_subwords, bucket_ids, buckets, [], no_rows)
