"""What the cells of one column look like."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import regex

from compalign_ray.corpora.corpus import MAX_CLASSES
from compalign_ray.corpora.languages import SPACELESS
from compalign_ray.corpora.tables import indicators
from compalign_ray.corpora.tables.cells import text_of
from compalign_ray.corpora.tables.labels import (
    HIDDEN,
    NUMBER,
    LabelReader,
    is_interval,
    is_structure,
    listed,
    separator_of,
)

_SAMPLE = 1000
_WORD = regex.compile(rf"{SPACELESS}|(?:(?!{SPACELESS})\S)+")
_GROUPING = re.compile(r"(?<=\d)[,.'\s](?=\d{3}(?!\d))")
_CALENDAR_WORDS = re.compile(
    r"\b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|t|z|at|am|pm|utc|gmt|[cemp][ds]t|ces?t)\b"
)


def is_date_or_number(cell: str) -> bool:
    without_digits = re.sub(r"\d", " ", cell.lower())
    return without_digits != cell.lower() and not any(map(str.isalpha, _CALENDAR_WORDS.sub("", without_digits)))


def word_count(text: str) -> int:
    """Count what stands between spaces, and each character of a script that has none."""
    return len(text.split() if text.isascii() else _WORD.findall(text))


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    position: int
    cells: list[str]
    """The cells that are not empty."""
    rows: int

    @cached_property
    def name_words(self) -> list[str]:
        """The words and numbers of its name, in lower case: `Sentence1_ID` has sentence, 1 and id."""
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", self.name)]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def sample(self) -> list[str]:
        """The texts of some cells, taken evenly from all."""
        return [text_of(cell) for cell in self.cells[:: len(self.cells) // _SAMPLE + 1]]

    @property
    def filled(self) -> float:
        return len(self.cells) / self.rows

    @cached_property
    def words(self) -> float:
        """The mean number of words in a cell."""
        return fmean(map(word_count, self.sample))

    @cached_property
    def size(self) -> float:
        """How much text it holds, when repeated cells count once. Ids, addresses and lists of tags count less."""
        if all(map(is_structure, self.sample)) or all(map(is_date_or_number, self.sample[:100])):
            return 0
        is_prose = self.words >= 1.5 and not (self.cells[0].startswith("[") and self.has_lists and self.has_few_classes)
        return fmean(map(len, self.sample)) * len(self.counts) * (1 if is_prose else 0.2)

    @cached_property
    def numbers(self) -> list[float] | None:
        """Its distinct values, if all are numbers."""
        try:
            found = [LabelReader().number(cell) for cell in self.counts if cell != HIDDEN]
        except ValueError:
            return None
        return sorted({float(number) for number in found if number is not None}) or None

    @cached_property
    def has_faulty_numbers(self) -> bool:
        """Whether it seems meant as numbers, but has decimal commas, grouped digits or a few stray words."""
        if self.numbers or len(self.counts) <= 2:
            return False
        numeric = sum(bool(NUMBER.fullmatch(_GROUPING.sub("", cell).replace(",", "."))) for cell in self.counts)
        return numeric == len(self.counts) or (numeric > 0.9 * len(self.counts) and not self.has_few_classes)

    @cached_property
    def separator(self) -> str | None:
        decimals = all(NUMBER.fullmatch(cell.replace(",", ".")) for cell in self.counts)
        return None if decimals or self.numbers or self.has_lists else separator_of(self.counts)

    @cached_property
    def vector_width(self) -> int:
        return indicators.vector_width(self.counts)

    @cached_property
    def is_flag(self) -> bool:
        """Whether it marks some rows and not others, as a column for one label does. Reading it names a stray value."""
        on, off, unknown = (
            sum(count for cell, count in self.counts.items() if is_kind(cell))
            for is_kind in (indicators.is_on, indicators.is_off, indicators.is_unknown)
        )
        strays = len(self.cells) - on - off - unknown
        return 0 < on < self.rows and strays <= min(max(1, self.rows // 100), (on + off) // 10)

    @cached_property
    def has_lists(self) -> bool:
        if self.vector_width:
            return True
        if all(map(is_interval, self.counts)):
            return False
        return any(cell[0] in "[{" and _listed(cell) is not None for cell in self.counts)

    @cached_property
    def label_sets(self) -> list[list[str]]:
        """The labels that each distinct cell would hold. There are none if a cell holds a structure."""
        if self.vector_width:
            vectors = filter(None, map(indicators.vector_items, self.counts))
            return [
                [str(place) for place, item in enumerate(items) if not indicators.is_off(item)] for items in vectors
            ]
        if self.has_lists:
            sets = [_listed(cell) if cell[0] in "[{" else [cell] for cell in self.counts]
            return [] if None in sets else [labels or [] for labels in sets]
        if any(map(is_structure, self.counts)):
            return []
        parts = (cell.split(self.separator) if self.separator else [cell] for cell in self.counts)
        return [[part.strip() for part in labels] for labels in parts]

    @cached_property
    def has_few_classes(self) -> bool:
        """Whether it would give two classes or more, with two examples each on average."""
        classes = len({label for labels in self.label_sets for label in labels})
        return 2 <= classes <= min(MAX_CLASSES, max(len(self.cells) // 2, 2))


def _listed(cell: str) -> list[str] | None:
    try:
        return listed(cell)
    except ValueError:
        return None


def columns_of(header: list[str], rows: list[list[str]]) -> list[Column]:
    """Return each column that has a name and a cell."""
    columns = (Column(name, n, [row[n] for row in rows if row[n]], len(rows)) for n, name in enumerate(header) if name)
    return [column for column in columns if column.cells]
