"""Tell whether a text has any word that a model knows. ONNX exports carry this module, so it needs only Python."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

FRAGMENT = 4
"""A model that reads parts of words knows a new word that shares this many characters in a row with one of its own."""
_SPACELESS = (range(0x0E00, 0x10A0), range(0x1780, 0x1800), range(0x2E80, 0xA000), range(0x20000, 0x40000))
"""Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese, in which each character counts as a word."""
_WORD_SHAPE = re.compile(r"sm*|w[wm]*(?:'w[wm]*)*")
"""A word, in the letters that `_shape` gives for its characters."""


class Lexicon:
    """The words that a model knows only whole, and those whose parts it knows too.

    Case, accents and punctuation play no part, so that every tokeniser's words can be found in a raw text.
    """

    def __init__(self, whole: Iterable[str], divisible: Iterable[str]) -> None:
        self._divisible = _entries(divisible)
        self._words = _entries(whole) | self._divisible

    def knows(self, text: str) -> bool:
        """Say whether the text has a known word. Punctuation counts only in a text that has nothing else."""
        words = _words(text) or text.split()
        if not self._words.isdisjoint(words):
            return True
        return any(fragment in self._known_fragments for fragment in _fragments(words))

    @cached_property
    def _known_fragments(self) -> set[str]:
        return set(_fragments(self._divisible))


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word of a text starts and ends. An apostrophe inside a word belongs to it."""
    shapes = text.translate({ord(character): _shape(character) for character in set(text)})
    return [match.span() for match in _WORD_SHAPE.finditer(shapes)]


def _shape(character: str) -> str:
    """Return m for a mark, s for a character that is a word by itself, w for a part of a word, or else a separator."""
    if character in "'’":
        return "'"
    return {"": "m", f" {character} ": "s", character: "w", " ": " "}[_spaced(character)]


def _entries(tokens: Iterable[str]) -> set[str]:
    joined = " ".join(tokens)
    return {*_words(joined), *joined.split()}


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKD", text).casefold()
    return text.translate({ord(character): _spaced(character) for character in set(text)}).split()


@cache
def _spaced(character: str) -> str:
    """Return what stands for a character, such that spaces part the words. An emoji is a word."""
    category = unicodedata.category(character)
    if category[0] == "M" or category == "Cf":
        return ""
    if category[0] not in "LN" and category != "So":
        return " "
    stands_alone = category == "So" or any(ord(character) in script for script in _SPACELESS)
    return f" {character} " if stands_alone else character


def _fragments(words: Iterable[str]) -> Iterator[str]:
    return (word[start : start + FRAGMENT] for word in words for start in range(len(word) - FRAGMENT + 1))
