"""The shapes in which one JSON document holds a table, which include all that pandas writes."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from compalign_ray.errors import InputError

MAX_DOCUMENT = 100_000_000
"""The most characters in a document, which is held in memory whole."""

Records = Iterator[tuple[int, dict[str, Any]]]
"""Each object comes with its line or, in a document, its number from 1."""


def parse(lines: Iterable[str], place: str) -> Any:
    text = io.StringIO(newline="")
    for line in lines:
        if text.tell() + len(line) > MAX_DOCUMENT:
            raise InputError(
                f"{place} is one JSON document of more than {MAX_DOCUMENT:,} characters, which is the limit. "
                "Save it as JSON Lines: one object on each line."
            )
        text.write(line)
    try:
        return json.loads(text.getvalue())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{place}, line {error.lineno}, column {error.colno}: this is not one whole JSON object or array "
            f"({error.msg}). Mend it, or save it as JSON Lines: one object on each line."
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{place} is nested too deeply, or holds a number too long to read. Simplify it.") from None


def bare_rows(document: Any) -> list[list[Any]] | None:
    """Return the rows of an array of arrays, which has a header or not as a CSV file has."""
    return document if isinstance(document, list) and _all(document, list) else None


def records(document: Any, place: str, *, lone_record: bool) -> Records:
    rows = _unwrapped(document, lone_record) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise InputError(f"{place} holds no table. Give an array of objects, or one object on each line.")
    for number, row in enumerate(rows, start=1):
        if isinstance(row, str):
            yield number, {"text": row}
        elif isinstance(row, dict):
            yield number, row
        elif row is not None:
            raise InputError(f"{place}: item {number} of the array is not an object. Mend or remove it.")


def _unwrapped(document: dict[str, Any], lone_record: bool) -> list[Any]:
    """Return the rows that an object holds, or the object itself as the only row."""
    values = list(document.values())
    if isinstance(columns := document.get("columns"), list) and _all(document.get("data"), list):
        return [dict(zip(map(str, columns), row, strict=False)) for row in document["data"]]
    if "schema" in document and _all(document.get("data"), dict):
        return document["data"]
    if _all(values, dict):
        return _by_column(document) if _are_columns(document) else values
    if lone_record:
        return [document]
    tables = [value for value in values if _all(value, dict)]
    if _all(values, list) and len(set(map(len, values))) == 1 and len(tables) < len(values):
        return _by_column({name: dict(enumerate(column)) for name, column in document.items()})
    # One array of objects is the table, unless a text beside it shows that this is a row.
    return tables[0] if len(tables) == 1 and "text" not in document else [document]


def _are_columns(document: dict[str, dict[str, Any]]) -> bool:
    """Tell an object for each column from an object for each row: rows go by number, or are the more numerous."""
    inner = next(iter(document.values()))
    outer_numbers, inner_numbers = (all(key.isdecimal() for key in keys) for keys in (document, inner))
    return inner_numbers if outer_numbers != inner_numbers else len(inner) >= len(document)


def _by_column(columns: dict[str, dict[Any, Any]]) -> list[dict[str, Any]]:
    rows: dict[Any, dict[str, Any]] = {}
    for name, column in columns.items():
        for index, value in column.items():
            rows.setdefault(index, {})[name] = value
    return list(rows.values())


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
