"""The tf-idf features of the linear baselines."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np

_WORD = re.compile(r"\b\w\w+\b")
_SHORTEST, _LONGEST = 2, 5
Features = tuple[np.ndarray, np.ndarray]
"""The columns that are not zero, and their values."""


def with_bigrams(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def word_ngrams(text: str) -> list[str]:
    return with_bigrams(_WORD.findall(text.lower()))


def character_ngrams(text: str) -> Iterable[str]:
    return chain.from_iterable(map(_within_word, text.lower().split()))


@lru_cache(20_000)
def _within_word(word: str) -> list[str]:
    spaced = f" {word} "
    sizes = range(_SHORTEST, _LONGEST + 1)
    return [spaced[start : start + size] for size in sizes for start in range(len(spaced) - size + 1)]


class Tfidf:
    """Each kind of term has a block of columns, whose values are (1 + log tf) · idf at unit length."""

    def __init__(self, blocks: list[list[str]], idf: np.ndarray) -> None:
        self.width = len(idf)
        self._idf = idf
        self._blocks = []
        start = 0
        for terms in blocks:
            self._blocks.append({term: column for column, term in enumerate(terms, start)})
            start += len(terms)

    def features(self, *terms_by_kind: Iterable[str]) -> Features:
        columns = []
        values = []
        for known, terms in zip(self._blocks, terms_by_kind, strict=True):
            counts = Counter(column for column in map(known.get, terms) if column is not None)
            columns.append(np.fromiter(counts, np.int64))
            weights = (1 + np.log(np.fromiter(counts.values(), np.float32))) * self._idf[columns[-1]]
            values.append(weights / (np.linalg.norm(weights) or 1))
        return np.concatenate(columns), np.concatenate(values)

    def side_by_side(self, parts: list[Features]) -> Features:
        columns = [columns + number * self.width for number, (columns, _) in enumerate(parts)]
        return np.concatenate(columns), np.concatenate([values for _, values in parts])

    def compared(self, first: Features, second: Features) -> Features:
        """Return [u, v, |u − v|, u · v]."""
        columns = np.union1d(first[0], second[0])
        u, v = np.zeros((2, len(columns)), np.float32)
        u[np.searchsorted(columns, first[0])] = first[1]
        v[np.searchsorted(columns, second[0])] = second[1]
        return self.side_by_side([first, second, (columns, abs(u - v)), (columns, u * v)])
