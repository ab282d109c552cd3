"""A table of any file format: its header, its rows as text, and its columns by name."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError, suggest

DELIMITERS = ",;\t|"
_LOOKAHEAD = 20
"""The number of rows in which a header is sought when a column is missing."""

Row = tuple[int, list[str]]
"""A line number and the cells that start on that line."""
Rows = Iterator[Row]


_UNNAMED = re.compile(r"|Unnamed: \d+")
"""The name of a column that has none, as in the file or as pandas saves it again."""


class Keys(list[str]):
    """A header that the file format itself gives, so that `header_row` does not apply, with what else it says."""

    def __init__(
        self,
        names: Iterable[str],
        *,
        classes: Mapping[str, list[str]] = {},
        notes: Iterable[str] = (),
        invented: bool = False,
    ) -> None:
        super().__init__(names)
        self.classes = classes
        """For a column of class numbers, the name of each class."""
        self.notes = list(notes)
        self.invented = invented
        """Whether the file names no columns, and these are `text` and `label` whatever a space calls them."""


@dataclass(frozen=True)
class Table:
    place: str
    """What messages call the table."""
    header: list[str]
    first: list[Row]
    """The rows that were read ahead."""
    rest: Rows
    keys: Keys | None = None
    notes: list[str] = field(default_factory=list)
    """What the user should know. Reading the rows may add to it."""

    @classmethod
    def from_rows(cls, place: str, rows: Rows, options: TableOptions) -> "Table":
        """Make a table whose header is the first row that is not empty, unless it has none."""
        number, cells = next((row for row in rows if not is_empty(row[1])), (0, []))
        if not cells:
            raise InputError(
                f"{place} has no header on line {options.first_line} or below. Give a table with named columns."
            )
        header = [cell.strip() for cell in cells]
        first, rest = _read_ahead(rows)
        if isinstance(cells, Keys):
            return cls(place, header, first, rest, cells, cells.notes)
        if options.has_header:
            return cls(place, header, first, rest)
        return cls(place, numbered(len(cells)), [(number, cells), *first], rest)

    def rows(self) -> Rows:
        """Yield every row, empty ones too, as wide as the header. The rows can be read only once."""
        width = len(self.header)
        padding = [""] * width
        named = max((n + 1 for n, name in enumerate(self.header) if not _UNNAMED.fullmatch(name)), default=width)
        spilled = []
        count = 0
        for number, row in chain(self.first, self.rest):
            count += 1
            if len(row) > named and not is_empty(row[named:]):
                spilled.append(number)
                if not is_empty(row[width:]):
                    raise InputError(
                        f"{self.place}, line {number}: the row has {len(row)} cells and the header {width}. Put quotes "
                        "around a text that holds the separator, or set header_row if a title stands above the header."
                    )
            yield number, (row + padding)[:width]
        if 0 < len(spilled) < count:
            self.notes.append(
                f"{self.name}: {len(spilled):,} rows have cells under no column's name ({lines_text(spilled)}). If a "
                "text spilled there, it is read cut short: join it, and put quotes around it."
            )

    @property
    def name(self) -> str:
        return PurePath(self.place).name

    def role(self, role: str, name: str, option: str) -> int:
        """Return the position of the column `name`, which is to be the `text`, the `label` or another role."""
        if self.keys and self.keys.invented and name not in self.header and role in self.header:
            return self.header.index(role)
        return self.column(name, option)

    def positions(self, name: str) -> list[int]:
        """Return where the header has a name as it is spelled, or else in any case and spacing."""
        found = [position for position, cell in enumerate(self.header) if cell == name]
        return found or [position for position, cell in enumerate(self.header) if _loose(cell) == _loose(name)]

    def column(self, name: str, option: str) -> int:
        """Return the position of the one column with a name. `option` is where the user named it."""
        found = self.positions(name)
        if len(found) > 1:
            raise InputError(f"{self.place} has {len(found)} columns called {name!r}. Rename all but one.")
        if found:
            return found[0]
        if name.isdecimal() and not self.keys and self.header != numbered(len(self.header)):
            raise InputError(
                f"{self.place} has no column called {name!r}. If it has no header, and its columns go by number, set "
                f"`header_row: none` (or --header-row none). Otherwise name one with {option}."
            )
        for number, row in [] if self.keys else self.first:
            if any(names_column(cell, name) for cell in row):
                raise InputError(
                    f"{self.place}: the header seems to be on line {number}, below a title. "
                    f"Set `header_row: {number}` (or --header-row {number})."
                )
        names = [cell[:40] for cell in self.header if cell.strip()]
        raise InputError(f"{self.place} has no column {name!r}. {suggest(name, names)} Name it with {option}.")


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def lines_text(numbers: list[int]) -> str:
    """Name the first few of some lines."""
    listed = ", ".join(map(str, numbers[:5]))
    return f"line{'s' if len(numbers) > 1 else ''} {listed}{' and more' if len(numbers) > 5 else ''}"


def is_empty(cells: list[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def names_column(line: str, name: str) -> bool:
    """Tell whether a line holds a column's name between separators of any kind.

    A title line can mislead the choice of a separator, and then the whole header is read as one cell.
    """
    parts = re.split(f"[{DELIMITERS}]", line)
    return _loose(name) in (_loose(part.strip('"\r')) for part in parts)


class RecordKeys:
    """The columns of records. Keys that differ only in case and spacing are one column, unless a record has both."""

    def __init__(self, records: Iterable[Iterable[Any]] = ()) -> None:
        self.loose: dict[Any, str] = {}
        """Every key so far, in order, with its spelling as it is compared."""
        self._apart: set[str] = set()
        for record in records:
            self.add(record)

    def add(self, keys: Iterable[Any]) -> None:
        found: set[str] = set()
        for key in keys:
            if key not in self.loose:
                self.loose[key] = _loose(str(key))
            (self._apart if self.loose[key] in found else found).add(self.loose[key])

    def names(self) -> dict[Any, Any]:
        """Return each key's column, which has the name of its first spelling."""
        first: dict[str, Any] = {}
        return {key: key if name in self._apart else first.setdefault(name, key) for key, name in self.loose.items()}


def by_column(records: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """Return the values of each column. A key that only some records lack is an empty cell in those."""
    names = RecordKeys(records).names()
    columns: dict[Any, list[Any]] = {name: [None] * len(records) for name in dict.fromkeys(names.values())}
    for row, record in enumerate(records):
        for key, value in record.items():
            columns[names[key]][row] = value
    return columns


def _loose(name: str) -> str:
    stored = unicodedata.normalize("NFC", name).encode(errors="replace").decode()  # as a cell holds a lone surrogate
    return "".join(stored.casefold().replace("_", " ").replace("-", " ").split())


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
