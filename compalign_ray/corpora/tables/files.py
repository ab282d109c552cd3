"""Open a table file with the reader that its suffix names.

A new file format is one module with a `RowReader`, and one line in `READERS`.
"""

import os
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from compalign_ray.corpora.tables import delimited, folders, json_lines, parquet, xlsx
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Rows, Table
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, explained, is_about_data, is_collection, members

RowReader = Callable[[IO[bytes], str, TableOptions], Rows]
"""A reader takes a file's bytes, its name for messages, and the options. It yields the header and then each row."""


def _refuse(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    raise InputError(f"{place}: this kind of workbook cannot be read. Save it as .xlsx or as CSV.")


READERS: dict[tuple[str, ...], RowReader] = {
    (".csv", ".tsv"): delimited.read_rows,
    (".jsonl", ".ndjson"): json_lines.read_rows,
    (".json",): partial(json_lines.read_rows, lone_record=False),
    (".parquet", ".pq"): parquet.read_rows,
    (".xlsx", ".xlsm"): xlsx.read_rows,
    (".xls", ".ods", ".numbers"): _refuse,
}
TABLE_SUFFIXES = {suffix for suffixes in READERS for suffix in suffixes}


def open_table(path: Path, options: TableOptions) -> Table:
    """Open a table file, which may be compressed or the only table in an archive; or a folder for each class."""
    return Table.from_rows(str(path), _file_rows(path, options), options)


def holds_table(path: Path) -> bool:
    """Tell whether a path is a table by its name, or by the names of the files in it."""
    if os.path.isdir(path) or any(suffix.lower() in TABLE_SUFFIXES for suffix in path.suffixes):
        return True
    with explained(path):
        names = [member.name for member in islice(members(path), 2)] if is_collection(path) else []
    return len(names) > 1 or any(map(_is_table, names))


def table_from_stream(stream: IO[bytes], place: str, options: TableOptions, *, suffix: str = ".csv") -> Table:
    """Open a stream that holds what a file with this suffix would."""
    return Table.from_rows(place, _reader_for(suffix)(stream, place, options), options)


def _reader_for(suffix: str) -> RowReader:
    """Return the reader of a suffix. A file with an unknown one is read as delimited text."""
    return next((reader for suffixes, reader in READERS.items() if suffix.lower() in suffixes), delimited.read_rows)


def _is_table(name: str) -> bool:
    return Path(name).suffix.lower() in TABLE_SUFFIXES


def _file_rows(path: Path, options: TableOptions) -> Rows:
    with explained(path):
        names = [member.name for member in members(path)] if is_collection(path) else []
        if len(names) > 1 or path.is_dir():
            yield from _collection_rows(path, names, options)
            return
        for count, member in enumerate(members(path), start=1):
            if count > 1:
                raise InputError(f"{path} holds more than one file. Unpack it and give the table's own file.")
            yield from _member_rows(member, options)


def _collection_rows(path: Path, names: list[str], options: TableOptions) -> Rows:
    """Read the texts of a folder or an archive, or the one table that an archive holds beside a README."""
    data = [name for name in names if not is_about_data(name)]
    tables = [name for name in data if _is_table(name)] or (data if len(data) == 1 and not path.is_dir() else [])
    if sum(map(folders.is_text_file, data)) > len(tables):
        yield from folders.read_rows(path, names, options)
    elif path.is_dir():
        raise InputError(f"{path} is a folder. Give the table's own file, or a folder with a folder for each class.")
    elif len(tables) == 1:
        for member in members(path):
            if member.name in tables:
                yield from _member_rows(member, options)
    else:
        raise InputError(f"{path} holds more than one file. Unpack it and give the table's own file.")


def _member_rows(member: Member, options: TableOptions) -> Rows:
    return _reader_for(Path(member.name).suffix)(member.stream, member.place, options)
