"""Tell whether a table's first row is a header, a title or an example."""

from itertools import islice
from pathlib import Path
from statistics import median_low

from compalign_ray.corpora.guessing.columns import Column, columns_of, word_count
from compalign_ray.corpora.guessing.label import LABEL_NAMES
from compalign_ray.corpora.guessing.texts import TEXT_NAMES
from compalign_ray.corpora.tables.delimited import QuoteError
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.labels import MISSING, NUMBER
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table, is_empty
from compalign_ray.corpora.tables.titles import filled_cells, lower_tables
from compalign_ray.errors import InputError

SENTENCE_WORDS = 5
_ROWS = 5000


def lacks_header(path: Path, options: TableOptions) -> bool:
    """Say yes if some cell of the first row is like those below it, and none is like a name."""
    try:
        table = open_table(path, options.model_copy(update={"header_row": "none"}))
        if table.keys:
            return False
        rows = [[cell.strip() for cell in row] for _, row in islice(table.rows(), _ROWS) if not is_empty(row)]
    except InputError:  # as under a title, which reading the table with a header explains
        return False
    first = rows[0]
    if first == [str(number) for number in range(len(first))]:  # pandas names columns so
        return False
    columns = columns_of(table.header, [row for row in rows if row != first])
    pairs = [(first[column.position], column) for column in columns if first[column.position].lower() not in MISSING]
    if any(_is_name(*pair) for pair in pairs):
        return False
    if any(_is_value(*pair) for pair in pairs):
        return True
    # What is left to tell by is a sentence, as in a first row that lacks its label.
    has_sentence = any(word_count(cell) >= max(SENTENCE_WORDS, column.words / 2) for cell, column in pairs)
    return has_sentence and not any(column.has_few_classes for _, column in pairs)


def table_below_title(path: Path, options: TableOptions) -> Table | None:
    """Return the table from its header on, if the first line seems to be a title."""
    try:
        top = open_table(path, options)
        if top.keys or _usual_names(top.header) > 1 or _is_regular(top):
            return None
        title = top.header
    except QuoteError:
        title = [""]
    tables = [table for table in lower_tables(path, options) if _starts_with_header(table)]
    if named := [table for table in tables if _usual_names(table.header) > 1]:
        return named[0]
    # A title is narrower than the header, and pandas leaves only the first name out.
    least = max(filled_cells(title), len(title) if all(title[1:]) else 0)
    wider = [table for table in tables if filled_cells(table.header) > least]
    return max(wider, key=lambda table: _usual_names(table.header), default=None)


def _usual_names(row: list[str]) -> int:
    return len({cell.strip().lower() for cell in row} & (TEXT_NAMES | LABEL_NAMES))


def _is_regular(table: Table) -> bool:
    """Tell whether the rows fit the header, so that a large file need not be opened again for each line."""
    fitting = (len(row) == len(table.header) and _usual_names(row) < 2 for _, row in table.first)
    return _starts_with_header(table) and all(fitting)


def _starts_with_header(table: Table) -> bool:
    """Tell whether the first row has a short name, unlike the cells below, for as many columns as most rows fill."""
    width = len(table.header)
    rows = [[cell.strip() for cell in (row + [""] * width)] for _, row in table.first if not is_empty(row)]
    if not rows or filled_cells(table.header[1:]) < max(1, median_low(filled_cells(row[1:]) for row in rows)):
        return False
    pairs = [(column.name, column) for column in columns_of(table.header, rows)]
    return not any(_is_value(*pair) or word_count(pair[0]) >= SENTENCE_WORDS for pair in pairs)


def _is_value(cell: str, column: Column) -> bool:
    if cell in column.counts or (column.numbers and NUMBER.fullmatch(cell)):
        return True
    return bool(column.has_lists and cell.startswith("["))


def _is_name(cell: str, column: Column) -> bool:
    if cell in column.counts:
        return False
    if cell.lower() in TEXT_NAMES | LABEL_NAMES or (column.numbers and not NUMBER.fullmatch(cell)):
        return True
    return word_count(cell) == 1 and min(map(word_count, column.sample)) > 2
