"""Tables whose cells are separated by commas, semicolons, tabs or `|`."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables import fasttext
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import DELIMITERS, Rows, is_empty
from compalign_ray.errors import InputError

MAX_CELL = 100_000_000
"""The most characters in one cell. It bounds the memory that a quote which is never closed can take."""
_EndedRows = Iterator[tuple[int, list[str], bool]]
"""Each row comes with whether it ends in a bare carriage return."""
_IF_PLAIN = "If quotes are plain text in this file, set `quotes: false` (or --no-quotes)."
_SEPARATOR_LINE = re.compile(r'"?sep=(?P<delimiter>[^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
"""Excel takes a file's delimiter from such a first line."""
_SAMPLED_LINES = 50


class QuoteError(InputError):
    """A row cannot be cut into cells. A title above the header may be the cause."""


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield the rows from the header on. A file that starts as fastText's format does is read as that."""
    csv.field_size_limit(MAX_CELL)
    lines = text_lines(stream, place, options.encoding)
    candidates = ((n, line) for n, line in enumerate(lines, start=1) if n >= options.first_line and line.strip())
    number, header = next(candidates, (0, ""))
    if named := _SEPARATOR_LINE.fullmatch(header):
        number, header = next(candidates, (0, ""))
    if fasttext.is_labelled(header):
        yield from fasttext.rows(chain([header], lines), number)
    elif header:
        yield from _whole_rows(_rows(header, lines, number, place, options, named and named[1]), place)


def _rows(
    header: str, lines: Iterator[str], number: int, place: str, options: TableOptions, delimiter: str | None
) -> _EndedRows:
    row_lines: list[str] = []
    try:
        if options.has_header:
            start = [header]
            delimiter = delimiter or max(DELIMITERS, key=lambda mark: len(next(csv.reader(start, delimiter=mark))))
        else:
            start = [header, *islice(lines, _SAMPLED_LINES)]
            delimiter = delimiter or max(reversed(DELIMITERS), key=lambda mark: _regularity(start, mark))
        reader = csv.reader(
            _recorded(chain(start, lines), row_lines),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        for row in reader:
            if options.quotes is None and delimiter == "\t" and _look_like_several_rows(row_lines, header):
                raise InputError(
                    f"{place}, line {number}: a quote joins {len(row_lines)} lines that each look like a row. "
                    f"{_IF_PLAIN} If they are one row, set `quotes: true`."
                )
            yield number, row, row_lines[-1].endswith("\r")
            number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        fault = InputError if "field limit" in str(error) else QuoteError
        raise fault(f"{place}, line {number}: {_explain(error, len(row_lines))}") from None


def _regularity(lines: list[str], delimiter: str) -> float:
    """Return the share of rows that are as wide as the first, or 0 if the delimiter does not split that."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if not is_empty(row)]
    return widths.count(widths[0]) / len(widths) if widths and widths[0] > 1 else 0


def _whole_rows(rows: _EndedRows, place: str) -> Rows:
    """Refuse a row that a bare carriage return cuts in two, in a file whose other lines end in line feeds."""
    feeds = False
    held = None
    for number, row, bare in rows:
        if held and not is_empty(row):
            raise InputError(
                f"{place}, line {held[0]}: a bare carriage return cuts this row in two, after {held[1][-1][-40:]!r}. "
                "Put quotes around its cell, or remove it; if it does end the row, save the file with one kind of "
                "line end."
            )
        if held:
            yield held
        feeds = feeds or not bare
        held = (number, row) if feeds and bare and row else None
        if not held:
            yield number, row
    if held:
        yield held


def _recorded(lines: Iterable[str], record: list[str]) -> Iterator[str]:
    """Yield each line, after adding it to `record`."""
    for line in lines:
        record.append(line)
        yield line


def _look_like_several_rows(lines: list[str], header: str) -> bool:
    """Tab-separated files often have no quoting, and then a stray quote would swallow whole rows."""
    return len(lines) > 1 and all(line.count("\t") == header.count("\t") for line in lines)


def _explain(error: csv.Error, lines: int) -> str:
    if "field limit" not in str(error):
        return (
            f"a quote is not closed where its cell ends ({error}). Put quotes around the whole cell and double "
            f'those inside it, as in "a ""good"" film". {_IF_PLAIN}'
        )
    cause = f"a cell has more than {MAX_CELL:,} characters"
    if lines > 1:
        return f"{cause}, on {lines:,} lines. Shorten it, or close its quote if it should end sooner."
    return f"{cause}. Shorten it."
