"""Turn what a Python caller passes to a model into lists of texts, as the command reads them from a table."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tables.cells import as_cells, text_of
from compalign_ray.corpora.tables.table import Table, by_column
from compalign_ray.errors import InputError

Texts: TypeAlias = Iterable[Any] | pa.Table
"""A list, array or Series of texts; or a DataFrame, an Arrow table, a dict of columns or a list of rows as dicts."""


def text_columns(given: Sequence[Texts], names: Sequence[str]) -> list[list[str]]:
    """Return a list of cells for each of `names`, from one table or from a sequence for each. A missing cell is ""."""
    return [_texts(values, name) for values, name in zip(_columns(given, names), names, strict=True)]


def tagger_columns(given: Sequence[Texts], names: Sequence[str]) -> list[list[Any]]:
    """Do as `text_columns` does, but keep each string exactly as it is, and each list of tokens a list."""

    def cell(value: Any, name: str, row: int) -> str | list[str]:
        if _is_tokens(value):
            return as_cells(value)
        return as_cells([value if isinstance(value, str) else _single_value(value, name, row)])[0]

    columns = zip(_columns(given, names), names, strict=True)
    return [[cell(value, name, row) for row, value in enumerate(values)] for values, name in columns]


def _columns(given: Sequence[Texts], names: Sequence[str]) -> list[list[Any]]:
    if len(given) == 1 and isinstance(given[0], list | tuple) and all(isinstance(row, Mapping) for row in given[0]):
        given = [by_column(given[0]) if given[0] else dict.fromkeys(names, ())]
    columns = given
    if len(given) == 1 and is_table(given[0]):
        columns = columns_of(given[0], names, "The table", "the model's name for it, or pass the column itself")
    if len(columns) != len(names) or not all(map(is_column, columns)):
        raise InputError(
            f"This model takes one list of texts for each of {list(names)}, or one table with such columns. "
            "Put a single text in a list."
            if len(names) <= 2
            else f"This model reads the columns {list(names)}. Give a table that has them, or a dict for each row."
        )
    texts = [list(it.to_pylist() if isinstance(it, pa.Array | pa.ChunkedArray) else it) for it in columns]
    if other := [column for column in texts if len(column) != len(texts[0])]:
        raise InputError(f"The lists have {len(texts[0])} and {len(other[0])} texts. Give every row a cell in each.")
    return texts


def is_table(value: Any) -> bool:
    return isinstance(value, Mapping | pa.RecordBatch) or hasattr(type(value), "columns")


def is_column(value: Any) -> bool:
    if isinstance(value, str | bytes | Set) or is_table(value):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1


def column_keys(table: Any) -> list[Any]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return table.column_names
    return list(table if isinstance(table, Mapping) else table.columns)


def columns_of(table: Any, names: Sequence[str], place: str, advice: str) -> list[Any]:
    """Return a table's columns by name. If one is missing, the message says to name it with `advice`."""
    keys = column_keys(table)
    header = Table(place, [str(key) for key in keys], [], iter(()))
    return [table[keys[header.column(name, advice)]] for name in names]


def _texts(values: list[Any], name: str) -> list[str]:
    if not any(isinstance(value, str) for value in values):  # one list among texts is likelier a mistake
        values = [" ".join(value) if _is_tokens(value) else value for value in values]
    return as_cells(_single_value(value, name, row) for row, value in enumerate(values))


def _is_tokens(value: Any) -> bool:
    is_list = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_list and all(isinstance(token, str) for token in value)


def _single_value(value: Any, name: str, row: int) -> Any:
    """Return a plain Python value, which is None for NaN and for the missing values of pandas."""
    if isinstance(value, str):
        return text_of(value)
    with suppress(pa.ArrowException, OverflowError):
        scalar = pa.scalar(value, from_pandas=True)
        if not pa.types.is_nested(scalar.type):
            return scalar.as_py()
    raise InputError(
        f"Row {row} of {name!r}, counting from 0, is of type {type(value).__name__}. "
        "Give a string, or None for a missing text."
    )
