"""Guess which column holds the text, or which two hold a pair."""

from itertools import permutations
from statistics import fmean

from compalign_ray.corpora.guessing.columns import Column
from compalign_ray.corpora.tables.cells import text_of

TEXT_NAMES = {"text", "sentence", "review", "body", "content", "message", "comment", "description", "tokens"}
_PAIR_NAMES = [
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
    ("claim", "evidence"),
    ("text", "text pair"),
    ("text", "text 2"),
]
_SIDES = [("1", "2"), ("0", "1"), ("a", "b"), ("left", "right"), ("first", "second")]


def text_candidates(columns: list[Column]) -> list[Column]:
    """Return the columns that hold much text, the likeliest first."""
    least = max((column.size for column in columns), default=0) / 4
    return sorted(
        (column for column in columns if column.size > least), key=lambda column: (not _is_usual(column), -column.size)
    )


def is_text_name(name: str) -> bool:
    return name.lower() in TEXT_NAMES


def named_pair(columns: list[Column]) -> tuple[Column, Column] | None:
    """Return two columns of text whose names make a pair. Their parses or ids, which have longer names, do not win."""
    least = max((column.size for column in columns), default=0) / 50
    texts = [
        column for column in columns if column.size > least and not column.numbers and "id" not in column.name_words
    ]
    pairs = [(a, b) for a, b in permutations(texts, 2) if _leads(a.name_words, b.name_words)]
    if not pairs:
        return None
    first, second = min(pairs, key=lambda pair: (len(pair[0].name_words), -pair[0].size - pair[1].size))
    paired = {column for pair in pairs for column in pair}
    if any(column.size > first.size + second.size for column in texts if column not in paired):
        return None  # as with two lines of an address beside a message
    return first, second


def looks_like_pair(first: Column, second: Column, rows: list[list[str]]) -> bool:
    """Tell whether two columns without usual names hold texts of like length, neither of which restates the other."""
    if _is_usual(first) or _is_usual(second) or min(first.filled, second.filled) < 0.9:
        return False
    if min(first.words, second.words) < max(3, 0.75 * max(first.words, second.words)):
        return False
    sides = [[set(text_of(row[column.position]).lower().split()) for column in (first, second)] for row in rows[:200]]
    return fmean(len(a & b) / max(len(a | b), 1) for a, b in sides) < 0.7


def _is_usual(column: Column) -> bool:
    return is_text_name(column.name)


def _leads(first: list[str], second: list[str]) -> bool:
    """Tell whether two names are those of a pair's first and second text."""
    if (" ".join(first), " ".join(second)) in _PAIR_NAMES:
        return True
    differing = [(a, b) for a, b in zip(first, second, strict=False) if a != b]
    return len(first) == len(second) > 1 and len(differing) == 1 and differing[0] in _SIDES
