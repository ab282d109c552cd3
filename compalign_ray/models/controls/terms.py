"""The terms of the linear baselines. `ngram-linear`'s are those of scikit-learn's analyzers `word` and `char_wb`."""

import re
from itertools import pairwise

PART_BREAK = "\n\n"
"""It stands between the cells of a text that was joined from several columns."""
PART_WEIGHT = 0.5
"""The length of the block of words that a title has to itself, beside the whole text's two blocks of length 1."""
_WORD = re.compile(r"\b\w\w+\b")
_WORD_OR_MARK = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
_SHORTEST, _LONGEST = 2, 5


def split_text(text: str, parts: int) -> list[str]:
    """Return the cells from which a text was joined. One that has too few breaks counts as the last cell."""
    cells = text.split(PART_BREAK, parts - 1)
    return [""] * (parts - len(cells)) + cells


def with_bigrams(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def word_ngrams(text: str) -> list[str]:
    return with_bigrams(_WORD.findall(text.lower()))


def distinct_trigrams(text: str) -> list[str]:
    """Return each 1-3-gram once. Here single letters and punctuation are words too, and so is "isn't"."""
    words = _WORD_OR_MARK.findall(text.lower().replace("’", "'"))
    trigrams = map(" ".join, zip(words, words[1:], words[2:], strict=False))
    return list(dict.fromkeys([*with_bigrams(words), *trigrams]))


def character_ngrams(word: str) -> list[str]:
    """Return the n-grams of one word in lower case, with a space on either side."""
    spaced = f" {word} "
    sizes = range(_SHORTEST, _LONGEST + 1)
    return [spaced[start : start + size] for size in sizes for start in range(len(spaced) - size + 1)]
