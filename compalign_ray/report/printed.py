"""A table for a reader, which every format and the terminal can print."""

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
    """It holds a further number. If all rows agree in it, the caption says so instead."""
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


@dataclass(frozen=True)
class PrintedTable:
    name: str
    """A few words that tell this table from others, such as `demo effects`. LaTeX's label is made of them."""
    columns: Sequence[Column]
    caption: str
    numbers: pa.Table
    """The same results unrounded, for CSV and Python. It has columns of its own."""
    bold_means: str = ""
    """A sentence for the caption, in the formats that have bold."""

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))

    @property
    def caption_with_bold(self) -> str:
        has_bold = any(column.bold for column in self.columns)
        return f"{self.caption} {self.bold_means}".strip() if has_bold else self.caption

    def tidied(self) -> "PrintedTable":
        """Leave out the columns that are empty or constant, and give the constant values in the caption."""
        filled = [column for column in self.columns if any(column.texts)]
        constant = [column for column in filled if _is_constant(column)]
        kept = [column for column in filled if not _is_constant(column)]
        facts = ", ".join(f"{column.heading} {column.texts[0]}" for column in constant)
        return replace(self, columns=kept, caption=f"{self.caption} Every row has {facts}." if facts else self.caption)

    def with_columns(self, headings: Sequence[str]) -> "PrintedTable":
        """Keep the columns with these headings, in this order. None of them is optional any more."""
        chosen = [self.columns[place] for place in places_of(headings, self.headings)]
        kept = [replace(column, role=Role.DETAIL) if column.role is Role.OPTIONAL else column for column in chosen]
        return replace(self, columns=kept)


def _is_constant(column: Column) -> bool:
    return column.role is not Role.RESULT and len(column.texts) > 1 and len(set(column.texts)) == 1


def places_of(wanted: Sequence[str], headings: Sequence[str]) -> list[int]:
    """Return the place of each wanted column, or raise an InputError that names the nearest heading."""
    for name in wanted:
        if name not in headings:
            raise InputError(f"The table has no column {name!r}. {suggest(name, headings)}")
    return [headings.index(name) for name in wanted]
