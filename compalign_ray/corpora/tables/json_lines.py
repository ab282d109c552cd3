"""Tables with a JSON object on each line."""

from collections.abc import Iterator
from typing import IO, Any

from compalign_ray.corpora.readers.text import json_object, text_lines
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Rows
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import seekable

MAX_KEYS = 16_384
"""The most distinct keys in one file. Each is a column of every row, and a spreadsheet holds no more."""


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield a header of every key in the file, and then the rows. Any line may add a key, so it reads twice."""
    with seekable(stream, place) as file:
        start = file.tell()
        keys: dict[str, None] = {}
        for number, record in _records(file, place, options):
            keys.update(dict.fromkeys(record))
            if len(keys) > MAX_KEYS:
                raise InputError(
                    f"{place}, line {number}: the objects have more than {MAX_KEYS:,} different keys, and each would "
                    "be a column. Put the keys that vary from line to line under one key."
                )
        yield 0, as_cells(keys)
        file.seek(start)
        for number, record in _records(file, place, options):
            yield number, as_cells(map(record.get, keys))


def _records(stream: IO[bytes], place: str, options: TableOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text_lines(stream, place, options.encoding), start=1):
        if line.strip():
            yield number, json_object(line, place, number)
