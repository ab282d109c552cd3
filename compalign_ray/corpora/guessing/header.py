"""Tell whether a table's first row is a header or an example."""

from itertools import islice
from pathlib import Path

from compalign_ray.corpora.guessing.columns import Column, columns_of, word_count
from compalign_ray.corpora.guessing.label import LABEL_NAMES
from compalign_ray.corpora.guessing.texts import TEXT_NAMES
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.labels import MISSING, NUMBER
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import is_empty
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
