"""Vectors for unseen words, from their character n-grams. ONNX exports carry this module, so it needs only numpy."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

_BITS_32 = 2**32 - 1
_BITS_64 = 2**64 - 1


def untrained_buckets(count: int, dim: int, seed: int) -> np.ndarray:
    """Draw the buckets' vectors as gensim does before training."""
    return (np.random.default_rng(seed + 1).random((count, dim), np.float32) * 2 - 1) / dim


def _ngrams(marked: str, shortest: int, longest: int) -> Iterator[str]:
    sizes = range(shortest, longest + 1)
    return (marked[start : start + size] for size in sizes for start in range(len(marked) - size + 1))


def _fasttext_hashes(word: str, shortest: int, longest: int, prefix: str = "") -> Iterator[int]:
    """Hash by FNV-1a, with fastText's signed bytes. Neither mark of the word's ends is an n-gram by itself."""
    word = prefix + word
    for ngram in [*(word if shortest == 1 <= longest else ""), *_ngrams(f"<{word}>", max(shortest, 2), longest)]:
        state = 2166136261
        for byte in memoryview(ngram.encode(errors="replace")).cast("b"):
            state = (state ^ byte) * 16777619 & _BITS_32
        yield state


def _floret_hashes(word: str, shortest: int, longest: int, marks: list[str], count: int, seed: int) -> Iterator[int]:
    """The whole word counts too, and each n-gram has `count` hashes."""
    marked = marks[0] + word + marks[1]
    for ngram in (marked, *_ngrams(marked, shortest, longest)):
        first, second = _murmur(ngram.encode(errors="replace"), seed)
        yield from (first & _BITS_32, first >> 32, second & _BITS_32, second >> 32)[:count]


def _murmur(data: bytes, seed: int) -> tuple[int, int]:
    """Return the two halves of MurmurHash3_x64_128."""
    c1, c2 = 0x87C37B91114253D5, 0x4CF5AD432745937F

    def rotated(value: int, bits: int) -> int:
        value &= _BITS_64
        return value << bits | value >> 64 - bits

    def mixed(value: int) -> int:
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            value = (value ^ value >> 33) * factor & _BITS_64
        return value ^ value >> 33

    first = second = seed
    for start in range(0, len(data), 16):
        block = data[start : start + 16]
        first ^= rotated(int.from_bytes(block[:8], "little") * c1, 31) * c2
        if len(block) == 16:
            first = (rotated(first, 27) + second) * 5 + 0x52DCE729
        second ^= rotated(int.from_bytes(block[8:], "little") * c2, 33) * c1
        if len(block) == 16:
            second = (rotated(second, 31) + first) * 5 + 0x38495AB5
    first, second = first ^ len(data), second ^ len(data)
    first, second = mixed(first + second & _BITS_64), mixed(first + 2 * second & _BITS_64)
    return first + second & _BITS_64, first + 2 * second & _BITS_64


_HASHES: dict[str, Any] = {"fasttext": _fasttext_hashes, "floret": _floret_hashes}


@dataclass(frozen=True)
class Buckets:
    """A table of vectors that n-grams are hashed into. A word's vector is the mean of its n-grams'."""

    hashing: str
    options: dict[str, Any]
    """The arguments of that way of hashing."""
    vectors: np.ndarray
    changed: np.ndarray | None = None
    """If this is given, `vectors` has only the buckets where it is true. The others are as `seed` drew them."""
    seed: int = 0

    @cached_property
    def _table(self) -> np.ndarray:
        if self.changed is None:
            return self.vectors
        table = untrained_buckets(len(self.changed), self.vectors.shape[1], self.seed)
        table[self.changed] = self.vectors
        return table

    def vector(self, word: str) -> np.ndarray:
        rows = [number % len(self._table) for number in _HASHES[self.hashing](word, **self.options)]
        return self._table[rows].sum(0, np.float32) / max(len(rows), 1)


@dataclass(frozen=True)
class Subwords:
    """One view's subwords in an export."""

    buckets: Buckets
    own: np.ndarray
    """(words,) whether the view itself has each word of the export's vocabulary, or its lower case."""
    studied: int
    """So many words come first in that vocabulary, and keep the vectors that the study gave them."""

    @property
    def width(self) -> int:
        return self.buckets.vectors.shape[1]

    def save(self, path: Path) -> None:
        """Write one file, in which the buckets are float16."""
        buckets = self.buckets
        described = json.dumps([buckets.hashing, buckets.options, buckets.seed, self.studied])
        arrays: dict[str, Any] = {
            "described": described,
            "own": self.own,
            "vectors": buckets.vectors.astype(np.float16),
        }
        if buckets.changed is not None:
            arrays["changed"] = buckets.changed
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            hashing, options, seed, studied = json.loads(arrays["described"].item())
            return cls(
                Buckets(hashing, options, arrays["vectors"], arrays.get("changed"), seed), arrays["own"], studied
            )

    def of_tokens(self, texts: Sequence[Sequence[str]], ids: Mapping[str, int]) -> np.ndarray:
        """Return a vector for each token, which is zeros where the row of the vocabulary `ids` counts instead."""
        places: dict[str, int] = {}
        index = [places.setdefault(token, len(places)) for text in texts for token in text]
        vectors = np.zeros((len(places), self.width), np.float16)
        for token, place in places.items():
            row = ids.get(token, ids.get(token.lower()))
            if row is None or not (self.own[row] or (token in ids and row < self.studied)):
                vectors[place] = self.buckets.vector(token)
        return vectors[index]
