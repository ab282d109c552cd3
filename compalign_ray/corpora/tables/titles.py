"""Find a table's header below a title, by the names that it has to hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from compalign_ray.corpora.tables.delimited import QuoteError
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table
from compalign_ray.errors import InputError

TITLE_LINES = 10
"""The most lines above a header that is found without `header_row`."""


def open_with_columns(path: Path, options: TableOptions, names: Sequence[str]) -> Table:
    """Open a table whose header has `names`. If no line near the top has them all, the first is the header."""
    fault = None
    try:
        first = open_table(path, options)
        if first.keys or _has_columns(first, names):
            return first
        title_cells = filled_cells(first.header)
    except QuoteError as error:
        fault = error
        title_cells = 1
    for table in lower_tables(path, options):
        # One name alone may also stand in a cell of the data.
        if _has_columns(table, names) and (len(names) > 1 or filled_cells(table.header) > title_cells):
            return table
    if fault:
        raise fault
    return first


def lower_tables(path: Path, options: TableOptions) -> Iterator[Table]:
    """Yield the table that would start on each further line near the top, unless the user has named the line."""
    if options.header_row != 1 or not path.is_file():
        return
    for line in range(2, TITLE_LINES + 2):
        try:
            yield open_table(path, options.with_header_row(line))
        except QuoteError:
            continue
        except InputError:  # the file ends here, or has a fault that reading it from the top reports
            return


def filled_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_columns(table: Table, names: Sequence[str]) -> bool:
    return all(table.positions(name) for name in names)
