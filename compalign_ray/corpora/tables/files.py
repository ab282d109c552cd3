"""Open a table file with the reader that its suffix names.

A new file format is one module with a `RowReader`, and one line in `READERS`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from compalign_ray.corpora.tables import delimited, json_lines, parquet, xlsx
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Rows, Table
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import explained, members

RowReader = Callable[[IO[bytes], str, TableOptions], Rows]
"""A reader takes a file's bytes, its name for messages, and the options. It yields the header and then each row."""


def _refuse(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    raise InputError(f"{place}: this kind of workbook cannot be read. Save it as .xlsx or as CSV.")


READERS: dict[tuple[str, ...], RowReader] = {
    (".csv", ".tsv"): delimited.read_rows,
    (".jsonl", ".ndjson", ".json"): json_lines.read_rows,
    (".parquet", ".pq"): parquet.read_rows,
    (".xlsx", ".xlsm"): xlsx.read_rows,
    (".xls", ".ods", ".numbers"): _refuse,
}
TABLE_SUFFIXES = {suffix for suffixes in READERS for suffix in suffixes}


def open_table(path: Path, options: TableOptions) -> Table:
    """Open a table file, which may be gzipped or the only file in an archive."""
    return Table.from_rows(str(path), _file_rows(path, options), options)


def table_from_stream(stream: IO[bytes], place: str, options: TableOptions, *, suffix: str = ".csv") -> Table:
    """Open a stream that holds what a file with this suffix would."""
    return Table.from_rows(place, _reader_for(suffix)(stream, place, options), options)


def _reader_for(suffix: str) -> RowReader:
    """Return the reader of a suffix. A file with an unknown one is read as delimited text."""
    return next((reader for suffixes, reader in READERS.items() if suffix.lower() in suffixes), delimited.read_rows)


def _file_rows(path: Path, options: TableOptions) -> Rows:
    with explained(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the table's own file.")
        for count, member in enumerate(members(path), start=1):
            if count > 1:
                raise InputError(f"{path} holds more than one file. Unpack it and give the table's own file.")
            read_rows = _reader_for(Path(member.name).suffix)
            yield from read_rows(member.stream, member.place, options)
