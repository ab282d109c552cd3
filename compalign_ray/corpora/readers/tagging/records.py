"""JSON records as Prodigy, doccano, Label Studio, spaCy and Hugging Face write them, and where each keeps its parts."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, cast

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables import json_documents, parquet
from compalign_ray.corpora.tables.annotations import with_spans
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Keys
from compalign_ray.errors import InputError

Record = dict[str, Any]
TEXT_KEYS = ("text", "data")
TOKEN_KEYS = ("tokens", "words")
SPAN_KEYS = ("ents", "entities", "spans", "label", "labels")
TAG_KEYS = ("ner_tags", "tags", "labels", "upos", "pos_tags")
PARQUET_SUFFIXES = (".parquet", ".pq")


def file_lines(stream: IO[bytes], place: str, encoding: str) -> Iterator[str]:
    """Yield a file's lines. Each row of a Parquet file is a line of JSON, with the names of its class numbers."""
    if not place.lower().removesuffix(")").endswith(PARQUET_SUFFIXES):
        yield from text_lines(stream, place, encoding)
        return
    rows = parquet.read_rows(stream, place, TableOptions())
    keys = cast(Keys, next(rows)[1])
    for _, cells in rows:
        record: Record = dict(zip(keys, cells, strict=True))
        for key in record.keys() - TEXT_KEYS:
            if isinstance(items := _parsed(record[key]), list):
                names = dict(enumerate(keys.classes.get(key, ())))
                record[key] = [names.get(item, item) if isinstance(item, int) else item for item in items]
        yield json.dumps(record)


def json_records(lines: Iterable[str], place: str) -> Iterator[tuple[int, Record]]:
    """Yield the record on each line, or each of one array. spaCy's pair of a text and an object is one record."""
    lines = iter(lines)
    filled = ((number, line) for number, line in enumerate(lines, start=1) if line.strip())
    number, first = next(filled, (0, ""))
    values: Iterable[tuple[int, Any]]
    if first.strip() == "{" or (first.lstrip().startswith("[") and not first.lstrip("[ \t").startswith('"')):
        document = json_documents.parse(chain(["\n" * (number - 1), first], lines), place)
        values = enumerate(document if isinstance(document, list) else [document], start=1)
    else:
        values = ((number, _parsed(line)) for number, line in chain([(number, first)] if first else [], filled))
    for number, value in values:
        match value:
            case dict():
                yield number, with_spans(value)
            case [str(text), dict(annotations)]:
                yield number, {"text": text, **annotations}
            case _:
                raise InputError(f"{place}, line {number}: this is not one whole JSON object. Mend or remove the line.")


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def given_tokens(record: Record, key: str | None = None) -> list[str] | None:
    """Return a record's list of tokens, if it has one. Prodigy's and spaCy's lists of objects are none."""
    for value in map(record.get, [key] if key else TOKEN_KEYS):
        if isinstance(value, list) and value and all(isinstance(token, str) for token in value):
            return as_cells(value)
    return None


def given_text(record: Record, key: str | None = None) -> str | None:
    texts = [value for value in map(record.get, [key] if key else TEXT_KEYS) if isinstance(value, str)]
    return as_cells(texts)[0] if texts else None


def given_tags(record: Record, key: str | None = None) -> list[str] | None:
    for value in map(record.get, [key] if key else TAG_KEYS):
        if isinstance(value, list) and value and all(isinstance(tag, str | int) for tag in value):
            return as_cells(value)
    return None


def given_spans(record: Record, key: str | None = None) -> list[Any]:
    """Return a record's spans as it writes them. spaCy keeps those that are no entities in named groups."""
    for value in map(record.get, [key] if key else SPAN_KEYS):
        groups = list(value.values()) if isinstance(value, dict) else [value]
        spans = [span for group in groups if isinstance(group, list) for span in group]
        if any(isinstance(span, dict | list) for span in spans):
            return spans
    return []


def is_span(value: object) -> bool:
    """An object needs a label too, since a tweet's hashtags and links also have offsets."""
    match value:
        case {"start": int() | float(), **others} | {"start_offset": int() | float(), **others}:
            return "label" in others or "labels" in others
        case [int() | float(), _, str()]:
            return True
    return False
