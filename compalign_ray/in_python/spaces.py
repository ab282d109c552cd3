"""A space that is given as a dict, whose splits may be tables."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from compalign_ray.corpora.corpus import SPLITS
from compalign_ray.corpora.tables.table import Table
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.in_python.tables import as_parquet
from compalign_ray.inference.given_texts import column_keys, is_column, is_table
from compalign_ray.section import Where
from compalign_ray.space.loading import locations, task_sections
from compalign_ray.store.files import Files
from compalign_ray.store.location import no_empty_folder_left, open_files
from compalign_ray.store.study import TABLES, Study


@contextmanager
def with_stored_tables(space: Mapping[str, Any], out: str) -> Iterator[dict[str, Any]]:
    """Write the space's tables into the study, and yield a plain copy of the space that names those files.

    If the block fails, the new tables are deleted again, unless the study has come to read them.
    """
    parts = {
        (*where, split): parts_of(split, task[split])
        for where, task in task_sections(space)
        for split in SPLITS
        if task.get(split) is not None
    }
    document = _plain(_without(space, parts))
    contents = {}
    for (*where, split), named in parts.items():
        task = _section(document, where)
        for name, part in named.items():
            if is_table(part):
                title = f"The {name} table" + "".join(f" of the task {task_name}" for task_name in where[1:])
                contents[(*where, split), name] = as_parquet(part, title, _read_columns(task, part))
                task.setdefault("format", "table")
            else:
                check_is_path(part, ".".join(map(str, (*where, name))))
    files = open_files(out)
    new = []
    with no_empty_folder_left(out):
        try:
            for (place, name), content in contents.items():
                key = f"{TABLES}/{name}-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
                new += [] if files.walk(key) else [key]
                files.write(key, content)
                parts[place][name] = files.place(key)
            for (*where, split), named in parts.items():
                paths = list(map(os.fspath, named.values()))
                _section(document, where)[split] = paths if len(paths) > 1 else paths[0]
            yield document
        except Exception:
            with suppress(CompalignError):
                _delete_unread(files, new)
            raise


def _without(section: Mapping[Any, Any], places: Collection[Where]) -> dict[Any, Any]:
    """Return a copy of nested mappings that lacks what stands at the places."""
    copy = {}
    for key, value in section.items():
        inner = [place[1:] for place in places if place[0] == key]
        if () not in inner:
            copy[key] = _without(value, inner) if inner else value
    return copy


def _section(document: dict[str, Any], where: Sequence[str | int]) -> Any:
    return reduce(getitem, map(str, where), document)


def parts_of(split: str, value: Any) -> dict[str, Any]:
    """Return a split's table or path by the split's name, or those of a list for train as `train-1` and so on."""
    if split == "train" and isinstance(value, list | tuple) and value and all(map(_is_part, value)):
        return {f"train-{number}": part for number, part in enumerate(value, start=1)}
    return {split: value}


def _is_part(value: Any) -> bool:
    """Tell a table or a path from a row."""
    if isinstance(value, Mapping):
        return all(is_column(column) or isinstance(column, np.ndarray) for column in value.values())
    return is_table(value) or isinstance(value, str | os.PathLike)


def _delete_unread(files: Files, keys: list[str]) -> None:
    if keys:
        space = (Study(files).description() or {}).get("space", {})
        read = [section[where[-1]] for where, section in locations(space)]
        for key in keys:
            if files.place(key) not in read:
                files.delete(key)
        files.prune(TABLES)


def check_is_path(value: Any, place: str) -> None:
    """Refuse what stands for a split but is neither a table nor a path."""
    if not isinstance(value, str | os.PathLike | None):
        raise InputError(
            f"{place} is of type {type(value).__name__}. Give a DataFrame, an Arrow table, a dict of columns or a path."
        )


def _read_columns(task: dict[str, Any], table: Any) -> list[str]:
    """Name the columns that a task reads. No others are stored, since they may be private."""
    named = [task.get("text", "text"), task.get("text2"), task.get("label", "label"), task.get("group")]
    named.append(task.get("features"))
    names = [name for value in named for name in (value if isinstance(value, list) else [value])]
    # Not every table needs these two, and the reader knows which do.
    header = Table("", list(map(str, column_keys(table))), [], iter(()))
    names += [task[key] for key in ("id", "date") if key in task and header.positions(str(task[key]))]
    if isinstance(task.get("leave_out"), dict):
        names += task["leave_out"]
    return [str(name) for name in names if name is not None]


def _plain(space: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with only the types that YAML has."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it has a value of type {type(value).__name__}")

    try:
        return json.loads(json.dumps(space, default=convert))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The space cannot be read: {error}. Use text, numbers, lists and dicts, and tables only as a task's "
            "train, dev and test."
        ) from None
