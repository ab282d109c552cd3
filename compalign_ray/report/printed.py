"""A table for a reader, which every format and the terminal can print."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa

from compalign_ray.errors import InputError, suggest


class Role(Enum):
    """What a column is for, which decides how it is aligned and when it is left out."""

    NAME = auto()
    """It says what a row is about. If all rows agree in it, the caption says so instead."""
    RESULT = auto()
    """It holds what the table is there to show, and is kept even if all rows agree."""
    DETAIL = auto()
    """It holds a further number, which a page leaves out rather than split the table. The caption takes a constant."""
    OPTIONAL = auto()
    """It is a detail that a page or a terminal leaves out if there is no room, the last such column first."""


@dataclass(frozen=True)
class Column:
    heading: str
    texts: Sequence[str]
    """The plain text of each row. Each format escapes it."""
    role: Role = Role.RESULT
    bold: Collection[int] = ()
    """The rows that are set in bold, counted from 0."""
    note: str = ""
    """A sentence that the caption has only if the column is shown."""
    follows: bool = False
    """Whether it belongs to the column before it, and stays beside that one if the table is split."""


@dataclass(frozen=True)
class PrintedTable:
    name: str
    """A few words that tell this table from others, such as `demo effects`. LaTeX's label is made of them."""
    columns: Sequence[Column]
    caption: str
    numbers: pa.Table
    """The same results unrounded, for CSV and Python. It has columns of its own."""
    bold_means: str = ""
    """What bold marks, such as `a cell that is tied for best`."""

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))

    def explained(self, mark: str = "Bold") -> str:
        """Return the caption, with the columns' notes, and with what bold means if anything is bold."""
        notes = dict.fromkeys(column.note for column in self.columns if any(column.texts))
        has_bold = self.bold_means and any(column.bold for column in self.columns)
        return " ".join(filter(None, [self.caption, *notes, f"{mark} marks {self.bold_means}." if has_bold else ""]))

    def tidied(self, headings: Sequence[str] = ()) -> "PrintedTable":
        """Keep the columns with these headings, in this order, or by default all that are neither empty nor constant.

        The caption gives the value of each constant column that is left out.
        """
        filled = [column for column in self.columns if any(column.texts)]
        constant = [column for column in filled if _is_constant(column) and column.heading not in headings]
        chosen = [self.columns[place] for place in places_of(headings, self.headings)]
        chosen = [column if column.role is Role.NAME else replace(column, role=Role.RESULT) for column in chosen]
        kept = chosen or [column for column in filled if column not in constant] or self.columns
        return replace(self, columns=kept, caption=" ".join([self.caption, *_constant_sentences(constant)]))

    def chosen_numbers(self, names: Sequence[str] = ()) -> pa.Table:
        return self.numbers.select(places_of(names, self.numbers.column_names)) if names else self.numbers


def _is_constant(column: Column) -> bool:
    """A row without a name, such as the views of a model that reads none, does not count as another value."""
    texts = set(filter(None, column.texts)) if column.role is Role.NAME else set(column.texts)
    return column.role is not Role.RESULT and len(column.texts) > 1 and len(texts) == 1


def _constant_sentences(columns: Sequence[Column]) -> list[str]:
    facts: dict[str, list[str]] = {}
    for column in columns:
        opening = "Every row has" if all(column.texts) else "Where it applies, a row has"
        facts.setdefault(opening, []).append(f"{column.heading} {max(column.texts)}")
    return [f"{opening} {', '.join(some)}." for opening, some in facts.items()]


def places_of(wanted: Sequence[str], headings: Sequence[str]) -> list[int]:
    """Return the place of each wanted column, or raise an InputError that names the nearest heading."""
    places = {heading: place for place, heading in enumerate(headings)}
    for place, heading in enumerate(headings):
        places.setdefault(heading.partition(" (")[0], place)  # `clinc` will do for `clinc (macro-f1)`
    for name in wanted:
        if name not in places:
            raise InputError(f"The table has no column {name!r}. {suggest(name, headings)}")
    return [places[name] for name in wanted]


def slug(text: str) -> str:
    """Return the ASCII words of a text, for a label or a file's name."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", unaccented.lower()))
