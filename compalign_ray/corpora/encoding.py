"""Tokens become ids. Train's words come first and test's last, so the test split moves no other word."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.corpus import Corpus, text_columns
from compalign_ray.corpora.tokenising import tokenise_cached
from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.progress import Reporter
from compalign_ray.training.examples import BLANK, RESERVED_WORDS, UNLABELLED, Examples

MAX_TOKENS = 100_000
"""In one text. Training keeps 6 kB for each token of a batch."""


@dataclass(frozen=True)
class Encoded:
    words: list[str]
    splits: dict[str, Examples]
    known: dict[str, int]
    """How many words there are once each split has been read."""

    def train_counts(self) -> np.ndarray:
        counts = np.bincount(self.splits["train"].tokens, minlength=len(self.words))
        counts[BLANK] = 0
        return counts

    def content_hash(self, split: str) -> str:
        examples = self.splits[split]
        return digest(self.words[: self.known[split]], examples.tokens, examples.lengths, examples.labels)


def interleave(columns: list[pa.Array]) -> pa.Array:
    """Each example's first text, then its second."""
    texts = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return texts.take(np.arange(len(texts)).reshape(len(columns), -1).T.ravel())


def as_examples(tokens: pa.Array, ids: list[int], labels: np.ndarray) -> Examples:
    """`ids` gives the vocabulary id of each word of the tokens' own dictionary."""
    lengths = tokens.value_lengths().to_numpy()
    flat = np.array(ids, np.int32)[tokens.flatten().indices.to_numpy()]
    flat = np.insert(flat, np.cumsum(lengths)[lengths == 0], BLANK)
    return Examples(flat, lengths.clip(min=1).reshape(len(labels), -1), labels)


def check_lengths(examples: Examples, texts: pa.Array) -> None:
    if (longest := examples.lengths.max()) > MAX_TOKENS:
        start = texts[int(examples.lengths.argmax())].as_py()[:40]
        raise InputError(f"The text that starts {start!r} has {longest:,} tokens. Shorten it to {MAX_TOKENS:,}.")


def _parts(corpus: Corpus) -> Iterator[tuple[str, pa.Array, np.ndarray]]:
    classes = {label: number for number, label in enumerate(corpus.labels)}
    for name, rows in corpus.splits.items():
        if name == "test" and corpus.unlabelled is not None:
            yield UNLABELLED, corpus.unlabelled, np.zeros(len(corpus.unlabelled), np.int64)
        texts = interleave([rows[column].combine_chunks() for column in text_columns(rows)])
        yield name, texts, np.array([classes[label] for label in rows["label"].to_pylist()], np.int64)


def fold_case(words: list[str]) -> np.ndarray:
    """For each word, the id of the first that differs from it only in case."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(word.lower(), number) for number, word in enumerate(words)], np.int32)


def encode(corpus: Corpus, preprocess: str, language: str, reporter: Reporter) -> Encoded:
    vocabulary = {word: number for number, word in enumerate(RESERVED_WORDS)}
    splits, known = {}, {}
    for name, texts, labels in _parts(corpus):
        tokens = tokenise_cached(texts, preprocess, language, reporter, f"Tokenising {name}")
        ids = [vocabulary.setdefault(word, len(vocabulary)) for word in tokens.values.dictionary.to_pylist()]
        splits[name] = as_examples(tokens, ids, labels)
        known[name] = len(vocabulary)
        check_lengths(splits[name], texts)
    return Encoded(list(vocabulary), splits, known)
