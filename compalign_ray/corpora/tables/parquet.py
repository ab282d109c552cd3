"""Tables in Parquet files."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Rows
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import seekable


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield the columns' names, and then the rows, numbered from 1."""
    import pyarrow.parquet as pq

    with seekable(stream, place) as source:
        try:
            file = pq.ParquetFile(source)
            yield 0, file.schema_arrow.names
            yield from enumerate(map(as_cells, _values(file)), start=1)
        except pa.ArrowException as error:
            raise InputError(f"{place} is not a whole Parquet file ({error}). Write it again.") from None


def _values(file: Any) -> Iterator[tuple[Any, ...]]:
    for batch in file.iter_batches():
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
