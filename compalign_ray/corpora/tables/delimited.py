"""Tables whose cells are separated by commas, semicolons or tabs."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import DELIMITERS, Rows
from compalign_ray.errors import InputError

MAX_CELL = 100_000_000
"""The most characters in one cell. It bounds the memory that a quote which is never closed can take."""
_IF_PLAIN = "If quotes are plain text in this file, set `quotes: false` (or --no-quotes)."


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield the rows from the header on. The separator is the one that gives the header the most cells."""
    csv.field_size_limit(MAX_CELL)
    lines = text_lines(stream, place, options.encoding)
    candidates = ((n, line) for n, line in enumerate(lines, start=1) if n >= options.header_row and line.strip())
    number, header = next(candidates, (0, ""))
    if not header:
        return
    row_lines: list[str] = []
    try:
        delimiter = max(DELIMITERS, key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
        reader = csv.reader(
            _recorded(chain([header], lines), row_lines),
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
            yield number, row
            number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise InputError(f"{place}, line {number}: {_explain(error, len(row_lines))}") from None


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
