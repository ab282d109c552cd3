"""Write a caller's table as Parquet, so that a study reads it as it reads any file."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.errors import InputError
from compalign_ray.inference.given_texts import column_keys, columns_of, is_column


def as_parquet(table: Any, place: str, names: Sequence[str] | None = None) -> bytes:
    """Return the columns `names`, or all, of a DataFrame, an Arrow table or a dict. `place` names it in messages."""
    if names is None:
        names = [str(key) for key in column_keys(table)]
    names = list(dict.fromkeys(names))
    columns = columns_of(table, names, place, "its exact spelling")
    arrays = [_array(column, f"{place}: the column {name!r}") for name, column in zip(names, columns, strict=True)]
    if len(set(map(len, arrays))) > 1:
        lengths = ", ".join(f"{len(array):,} in {name!r}" for name, array in zip(names, arrays, strict=True))
        raise InputError(f"{place} has columns of different lengths: {lengths}. Give a value for every row.")
    # Hugging Face's `datasets` keeps the names of its classes in the metadata.
    metadata = table.schema.metadata if isinstance(table, pa.Table | pa.RecordBatch) else None
    buffer = io.BytesIO()
    # Packed repeats could make an honest table look like a decompression bomb.
    pq.write_table(
        pa.table(arrays, as_cells(names), metadata=metadata), buffer, compression="none", use_dictionary=False
    )
    return buffer.getvalue()


def _array(column: Any, place: str) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, np.ndarray) and column.ndim == 2:  # a vector of labels for each row
        column = list(column)
    if not is_column(column):
        raise InputError(f"{place} is of type {type(column).__name__}. Give a list with a value for each row.")
    return pa.array(as_cells(map(_plain, column)), pa.large_string())


def _plain(value: Any) -> Any:
    """Return a value as JSON would hold it. The missing values of numpy and pandas become None."""
    if isinstance(value, str | int | float | Mapping):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, np.ndarray):
        return value.tolist()
    if is_column(value):
        return [_plain(item) for item in value]
    try:
        return pa.scalar(value, from_pandas=True).as_py()
    except (pa.ArrowException, OverflowError):
        return value
