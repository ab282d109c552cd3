"""A table of any file format: its header, its rows as text, and its columns by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError, suggest

DELIMITERS = ",;\t"
_LOOKAHEAD = 20
"""The number of rows in which a header is sought when a column is missing."""

Row = tuple[int, list[str]]
"""A line number and the cells that start on that line."""
Rows = Iterator[Row]


@dataclass(frozen=True)
class Table:
    place: str
    """What messages call the table."""
    header: list[str]
    first: list[Row]
    """The rows that were read ahead."""
    rest: Rows

    @classmethod
    def from_rows(cls, place: str, rows: Rows, options: TableOptions) -> "Table":
        """Make a table whose header is the first row that is not empty."""
        header = next((cells for _, cells in rows if not is_empty(cells)), None)
        if header is None:
            raise InputError(
                f"{place} has no header on line {options.header_row} or below. Give a table with named columns."
            )
        first, rest = _read_ahead(rows)
        return cls(place, [cell.strip() for cell in header], first, rest)

    def rows(self) -> Rows:
        """Yield every row, empty ones too, as wide as the header. The rows can be read only once."""
        width = len(self.header)
        padding = [""] * width
        for number, row in chain(self.first, self.rest):
            if not is_empty(row[width:]):
                raise InputError(
                    f"{self.place}, line {number}: the row has {len(row)} cells and the header {width}. Put quotes "
                    "around a text that holds the separator, or set header_row if a title stands above the header."
                )
            yield number, (row + padding)[:width]

    def column(self, name: str, option: str) -> int:
        """Return the position of a column, whatever its case and spacing. `option` is where the user named it."""
        found = [position for position, cell in enumerate(self.header) if cell == name]
        if not found:
            found = [position for position, cell in enumerate(self.header) if _loose(cell) == _loose(name)]
        if len(found) > 1:
            raise InputError(f"{self.place} has {len(found)} columns called {name!r}. Rename all but one.")
        if found:
            return found[0]
        for number, row in self.first:
            if any(names_column(cell, name) for cell in row):
                raise InputError(
                    f"{self.place}: the header seems to be on line {number}, below a title. Set header_row: {number}."
                )
        names = [cell[:40] for cell in self.header if cell.strip()]
        raise InputError(f"{self.place} has no column {name!r}. {suggest(name, names)} Name it with {option}.")


def is_empty(cells: list[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def names_column(line: str, name: str) -> bool:
    """Tell whether a line holds a column's name between separators of any kind.

    A title line can mislead the choice of a separator, and then the whole header is read as one cell.
    """
    parts = re.split(f"[{DELIMITERS}]", line)
    return _loose(name) in (_loose(part.strip('"\r')) for part in parts)


def _loose(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _read_ahead(rows: Rows) -> tuple[list[Row], Rows]:
    """Split off the first rows. A fault in them is raised in its turn, since a title may be its cause."""
    first: list[Row] = []
    try:
        first.extend(islice(rows, _LOOKAHEAD))
    except InputError as error:
        return first, _failing(error)
    return first, rows


def _failing(error: InputError) -> Rows:
    """Raise `error` when the next row is asked for."""
    yield from ()
    raise error
