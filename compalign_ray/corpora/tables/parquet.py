"""Tables in Parquet files."""

import json
from collections.abc import Iterator
from typing import IO, Any

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Keys, Rows
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import seekable
from compalign_ray.inputs.compression import check_expansion

_BATCH = 256


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield the columns' names, and then the rows, numbered from 1."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with seekable(stream, place) as source:
        try:
            file = pq.ParquetFile(source)
            yield 0, Keys(file.schema_arrow.names, classes=_class_names(file.schema_arrow))
            yield from enumerate(map(as_cells, _values(file, place)), start=1)
        except pa.ArrowException as error:
            raise InputError(f"{place} is not a whole Parquet file ({error}). Write it again.") from None


def _values(file: Any, place: str) -> Iterator[tuple[Any, ...]]:
    """Yield each row's values. Parquet packs repeats, so a small file can hold any number of rows, or of long ones."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    packed = sum(group.column(n).total_compressed_size for group in groups for n in range(group.num_columns))
    check_expansion(max(sum(group.total_byte_size for group in groups), 8 * file.metadata.num_rows), packed, place)
    unpacked = 0
    for batch in file.iter_batches(_BATCH):
        unpacked += batch.nbytes
        check_expansion(unpacked, packed, place)
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names that Hugging Face's `datasets` keeps for columns of class numbers, or of lists of them."""
    classes = {}
    try:
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel" and item.get("names"):
                classes[column] = as_cells(item["names"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return {}
    return classes
