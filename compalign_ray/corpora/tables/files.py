"""A user's table, row by row and all as text: CSV, JSON Lines, Parquet or xlsx."""

import csv
import io
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from compalign_ray.corpora.readers.text import json_object
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs.archives import explained, members

MAX_FIELD = 10_000_000
"""Characters in one cell. More is a sign of a quote that was never closed."""
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods"}
_DELIMITERS = ",;\t"
_LOOKAHEAD = 20
Rows = Iterator[tuple[int, list[str]]]


def _loose(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


@dataclass(frozen=True)
class Table:
    place: str
    header: list[str]
    first: list[tuple[int, list[str]]]
    """The first rows, each with its line number."""
    rest: Rows

    def rows(self) -> Rows:
        """Every row, empty ones too, as wide as the header. Can be read once."""
        width = len(self.header)
        for number, row in chain(self.first, self.rest):
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{self.place}, line {number}: the row has {len(row)} cells and the header {width}. Put quotes "
                    "around a text that holds the separator, or set header_row if a title stands above the header."
                )
            yield number, (row + [""] * width)[:width]

    def column(self, name: str, option: str) -> int:
        """The place of a column, whatever its case and spacing. `option` is where the user named it."""
        for matches in (lambda cell: cell == name, lambda cell: _loose(cell) == _loose(name)):
            found = [position for position, cell in enumerate(self.header) if matches(cell)]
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


def names_column(line: str, name: str) -> bool:
    """Whatever the separator. A title line can mislead the choice of one, and then the header is one cell."""
    return _loose(name) in (_loose(part.strip('"\r')) for part in re.split(f"[{_DELIMITERS}]", line))


def open_table(path: Path, options: TableOptions) -> Table:
    return _table(str(path), _file_rows(path, options), options)


def table_from_stream(stream: IO[bytes], name: str, options: TableOptions) -> Table:
    return _table(name, _stream_rows(stream, name, name, options), options)


def _table(place: str, rows: Rows, options: TableOptions) -> Table:
    for _, header in rows:
        if any(cell.strip() for cell in header):
            return Table(place, [cell.strip() for cell in header], *_peek(rows))
    raise InputError(f"{place} has no header on line {options.header_row} or below. Give a table with named columns.")


def _peek(rows: Rows) -> tuple[list[tuple[int, list[str]]], Rows]:
    """A fault in the first rows waits its turn, since a title above the header may be its cause."""

    def failing(error: InputError) -> Rows:
        raise error
        yield

    first: list[tuple[int, list[str]]] = []
    try:
        first.extend(islice(rows, _LOOKAHEAD))
    except InputError as error:
        return first, failing(error)
    return first, rows


def _file_rows(path: Path, options: TableOptions) -> Rows:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the table's own file.")
    with explained(path):
        for count, member in enumerate(members(path)):
            if count:
                raise InputError(f"{path} holds more than one file. Unpack it and give the table's own file.")
            yield from _stream_rows(member.stream, member.name, member.place, options)


def _stream_rows(stream: IO[bytes], name: str, place: str, options: TableOptions) -> Rows:
    suffix = Path(name).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{place}: {suffix} files cannot be read. Save it as .xlsx or as CSV.")
    if suffix in (".parquet", ".pq"):
        return _parquet(stream, place)
    if suffix in (".xlsx", ".xlsm"):
        return _xlsx(stream, place, options)
    text = text_lines(stream, place, options.encoding)
    return _json_lines(text, place) if suffix in (".jsonl", ".ndjson", ".json") else _csv(text, place, options)


def text_lines(stream: IO[bytes], place: str, encoding: str) -> Iterator[str]:
    """Lines with their endings. Bytes of another encoding are refused, by the line that holds them."""
    refusal = (
        f"this is not text in {encoding}, or it holds a NUL. Save it as UTF-8, or name its encoding with the option "
        "`encoding`: Windows programs mostly write cp1252 or utf-16."
    )
    number = 1
    try:
        for number, line in enumerate(io.TextIOWrapper(stream, encoding, "surrogateescape", newline=""), start=1):
            line.encode()
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise InputError(f"{place}, line {number}: {refusal}") from None


def _csv(lines: Iterator[str], place: str, options: TableOptions) -> Rows:
    csv.field_size_limit(MAX_FIELD)
    skipped = len(list(islice(lines, options.header_row - 1)))
    for header in lines:
        if header.strip():
            break
        skipped += 1
    else:
        return
    delimiter = max(_DELIMITERS, key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
    physical: list[str] = []

    def noted() -> Iterator[str]:
        for line in chain([header], lines):
            physical.append(line)
            yield line

    quoting: Any = csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL
    number, plain = skipped + 1, "If quotes are plain text in this file, set `quotes: false` (or --no-quotes)."
    try:
        for row in csv.reader(noted(), delimiter=delimiter, strict=True, skipinitialspace=True, quoting=quoting):
            # Tab-separated files often have no quoting, and then a stray quote would swallow whole rows.
            tabs = {line.count("\t") for line in physical}
            if options.quotes is None and delimiter == "\t" and len(physical) > 1 and tabs == {header.count("\t")}:
                raise InputError(
                    f"{place}, line {number}: a quote joins {len(physical)} lines that each look like a row. {plain} "
                    "If they are one row, set `quotes: true`."
                )
            yield number, row
            number += len(physical)
            physical.clear()
    except csv.Error as error:
        raise InputError(
            f"{place}, line {number}: a quote is not closed where its cell ends ({error}). Put quotes around the "
            f'whole cell and double those inside it, as in "a ""good"" film". {plain}'
        ) from None


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    # JSON can spell half of a surrogate pair, which no file can hold.
    return (
        (json.dumps(value, default=str) if isinstance(value, list | dict) else str(value))
        .encode(errors="replace")
        .decode()
    )


def _cells(values: Sequence[Any]) -> list[str]:
    return [_as_text(value) for value in values]


def _json_lines(lines: Iterator[str], place: str) -> Rows:
    records = ((n, json_object(line, place, n)) for n, line in enumerate(lines, start=1) if line.strip())
    first = list(islice(records, 1000))
    header = list(dict.fromkeys(key for _, record in first for key in record))
    yield 0, header
    for number, record in chain(first, records):
        yield number, _cells([record.get(key) for key in header])


def _parquet(stream: IO[bytes], place: str) -> Rows:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        yield 0, file.schema_arrow.names
        rows = (
            row for batch in file.iter_batches() for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)
        )
        yield from enumerate(map(_cells, rows), start=1)
    except pa.ArrowException as error:
        raise InputError(f"{place} is not a whole Parquet file ({error}). Write it again.") from None


def _xlsx(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError(f"{place} is not an xlsx workbook, or it has a password. Save it again as .xlsx.") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    filled = [s.title for s in book.worksheets if s.sheet_state == "visible" and any(map(any, s.values))]
    if options.sheet is None and len(filled) > 1:
        raise InputError(f"{place} has several sheets: {', '.join(filled)}. Name one with the option `sheet`.")
    if options.sheet is not None and options.sheet not in book.sheetnames:
        raise InputError(f"{place} has no sheet {options.sheet!r}. {suggest(options.sheet, book.sheetnames)}")
    for title in [options.sheet] if options.sheet else filled:
        yield from islice(enumerate(map(_cells, book[title].values), start=1), options.header_row - 1, None)
