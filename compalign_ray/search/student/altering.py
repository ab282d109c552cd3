"""Alter training texts, so that the teacher has more to answer. A copy need not keep its label or make sense."""

import random
from collections.abc import Iterator, Sequence
from itertools import chain

from compalign_ray.models.controls.terms import PART_BREAK, split_text

DROPPED = 0.25
REPLACED = 0.15
LONGEST_WORD = 12
"""Where the runs between spaces are longer than this on average, as in Chinese, characters stand for words."""
LEAST_WINDOW = 16
"""A copy keeps a window of this many words, or of half its text if that is more. The teacher's time goes by length."""


def altered_copies(texts: Sequence[str], sources: Sequence[int], seed: int, parts: int = 1) -> list[str]:
    """Return a copy of the text at each of `sources`. Where a text joins several columns, each is altered apart."""
    rng = random.Random(seed)
    columns = zip(*(split_text(text, parts) if parts > 1 else [text] for text in texts), strict=True)
    return list(map(PART_BREAK.join, zip(*(list(_copies(column, sources, rng)) for column in columns), strict=True)))


def _copies(texts: Sequence[str], sources: Sequence[int], rng: random.Random) -> Iterator[str]:
    """Half have words dropped and replaced, and the others are the start of one text with the end of another."""
    split = [text.split() for text in texts]
    has_spaces = sum(map(len, texts)) <= LONGEST_WORD * sum(map(len, split))
    sentences: Sequence[Sequence[str]] = split if has_spaces else ["".join(words) for words in split]
    all_words = list(chain.from_iterable(sentences))
    for source in sources:
        words = _window(sentences[source], rng)
        if words and rng.random() < 0.5:
            other = _window(rng.choice(sentences), rng)
            altered = [*words[: rng.randint(1, len(words))], *other[rng.randint(0, max(len(other) - 1, 0)) :]]
        else:
            kept = [word for word in words if rng.random() >= DROPPED] or words
            altered = [rng.choice(all_words) if rng.random() < REPLACED else word for word in kept]
        yield (" " if has_spaces else "").join(altered)


def _window(words: Sequence[str], rng: random.Random) -> Sequence[str]:
    size = max(LEAST_WINDOW, len(words) // 2)
    start = rng.randint(0, max(len(words) - size, 0))
    return words[start : start + size]
