"""What a word's letters say about it. Each trait is hashed, so a word that training never saw has them too."""

import zlib
from collections.abc import Iterable
from itertools import groupby

import numpy as np

PREFIXES = {f"prefix{size}": slice(size) for size in (1, 2, 3, 4)}
SUFFIXES = {f"suffix{size}": slice(-size, None) for size in (1, 2, 3, 4, 5)}
TRAITS = ("word", "lower", "shape", "long_shape", *PREFIXES, *SUFFIXES)
"""The columns of a table of spellings."""
LONG_SHAPE = 10


def _letter_shape(character: str) -> str:
    if character.isupper():
        return "X"
    if character.islower():
        return "x"
    if character.isdigit():
        return "d"
    if character.isalpha():
        return "a"
    return character if character.isascii() else "*"


def traits(word: str) -> list[str]:
    """Return a word's TRAITS.

    Example:
        >>> traits("McCoy-22")[:5]
        ['McCoy-22', 'mccoy-22', 'XxXx-d', 'XxXxx-dd', 'm']
    """
    lower = word.lower()
    letters = "".join(map(_letter_shape, word))
    shape = "".join(letter for letter, _ in groupby(letters))
    return [word, lower, shape, letters[:LONG_SHAPE], *(lower[part] for part in (PREFIXES | SUFFIXES).values())]


def spellings_of(words: Iterable[str]) -> np.ndarray:
    """Return the hashed TRAITS of each word. Two traits with the same text have different hashes."""
    hashes = [
        zlib.crc32(f"{name} {trait}".encode(errors="replace"))
        for word in words
        for name, trait in zip(TRAITS, traits(word), strict=True)
    ]
    return np.array(hashes, np.uint32).reshape(-1, len(TRAITS))
