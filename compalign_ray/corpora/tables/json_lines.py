"""Tables in JSON: an object on each line, or one document."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import PurePath
from typing import IO

from compalign_ray.corpora.readers.text import json_object, text_lines
from compalign_ray.corpora.tables import json_documents
from compalign_ray.corpora.tables.annotations import flattened, is_disputed
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.json_documents import Records
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Keys, RecordKeys, Rows
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import seekable

MAX_KEYS = 16_384
"""The most distinct keys in one file. Each is a column of every row, and a spreadsheet holds no more."""


def read_rows(stream: IO[bytes], place: str, options: TableOptions, *, lone_record: bool = True) -> Rows:
    """Yield a header of every key in the file, and then the rows.

    With `lone_record`, a file of one object with lists in it is one row, and otherwise the lists are its columns.
    """
    with seekable(stream, place) as file:
        start = file.tell()

        def lines() -> Iterator[str]:
            file.seek(start)
            return text_lines(file, place, options.encoding)

        if not _is_document(lines()):
            yield from _rows(lambda: _records(lines(), place), place, options)
            return
        document = json_documents.parse(lines(), place)
        if rows := json_documents.bare_rows(document):
            yield from enumerate(map(as_cells, rows), start=1)
        else:
            yield from _rows(lambda: json_documents.records(document, place, lone_record=lone_record), place, options)


def _is_document(lines: Iterable[str]) -> bool:
    """A file of several lines is a document if its first opens an array, or an object that it does not close."""
    start = list(islice(filter(None, map(str.strip, lines)), 2))
    if len(start) < 2:
        return bool(start)
    first = start[0]
    return first.startswith("[") or (first.startswith("{") and first.endswith(("{", "[", ",")) and first[-2:] != "},")


def _records(lines: Iterable[str], place: str) -> Records:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield number, json_object(line, place, number)


def _rows(records: Callable[[], Records], place: str, options: TableOptions) -> Rows:
    """Any record may add a key, so they are read twice."""
    keys = RecordKeys()
    disputed = 0
    for number, record in records():
        keys.add(flattened(record, by_majority=options.by_majority))
        disputed += is_disputed(record)
        if len(keys.loose) > MAX_KEYS:
            raise InputError(
                f"{place}, line {number}: the objects have more than {MAX_KEYS:,} different keys, and each would "
                "be a column. Put the keys that vary from line to line under one key."
            )
    counted = (
        "the ground truth, or else the majority, and the earliest on a tie" if options.by_majority else "the first"
    )
    note = f"{PurePath(place).name}: the annotations of {disputed:,} tasks disagree. What counts is {counted}."
    names = keys.names() if options.joins_keys else {key: key for key in keys.loose}
    header = list(dict.fromkeys(names.values()))
    yield 0, Keys(as_cells(header), notes=[note] if disputed else [])
    for number, record in records():
        values = {names[key]: value for key, value in flattened(record, by_majority=options.by_majority).items()}
        yield number, as_cells(map(values.get, header))
