"""A space that is given as a dict, whose splits may be tables."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from compalign_ray.corpora.corpus import SPLITS
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.in_python.tables import as_parquet
from compalign_ray.inference.given_texts import is_table
from compalign_ray.store.files import Files
from compalign_ray.store.location import no_empty_folder_left, open_files
from compalign_ray.store.study import TABLES, Study


@contextmanager
def with_stored_tables(space: Mapping[str, Any], out: str) -> Iterator[dict[str, Any]]:
    """Write the space's tables into the study, and yield a plain copy of the space that names those files.

    If the block fails, the new tables are deleted again, unless the study has come to read them.
    """
    task = space.get("task")
    if not isinstance(task, Mapping):
        yield _plain(space)
        return
    tables = {split: task[split] for split in SPLITS if is_table(task.get(split))}
    for split in SPLITS:
        if split not in tables:
            check_is_path(task.get(split), f"task.{split}")
    document = _plain({**space, "task": {key: value for key, value in task.items() if key not in tables}})
    names = _read_columns(document["task"])
    contents = {split: as_parquet(table, f"The {split} table", names) for split, table in tables.items()}
    if tables:
        document["task"].setdefault("format", "table")
    files = open_files(out)
    new = []
    with no_empty_folder_left(out):
        try:
            for split, content in contents.items():
                key = f"{TABLES}/{split}-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
                new += [] if files.walk(key) else [key]
                files.write(key, content)
                document["task"][split] = files.place(key)
            yield document
        except Exception:
            with suppress(CompalignError):
                _delete_unread(files, new)
            raise


def _delete_unread(files: Files, keys: list[str]) -> None:
    if keys:
        task = (Study(files).description() or {}).get("space", {}).get("task", {})
        for key in keys:
            if files.place(key) not in task.values():
                files.delete(key)
        files.prune(TABLES)


def check_is_path(value: Any, place: str) -> None:
    """Refuse what stands for a split but is neither a table nor a path."""
    if not isinstance(value, str | os.PathLike | None):
        raise InputError(
            f"{place} is of type {type(value).__name__}. Give a DataFrame, an Arrow table, a dict of columns or a path."
        )


def _read_columns(task: dict[str, Any]) -> list[str]:
    """Name the columns that a task reads. No others are stored, since they may be private."""
    names = [task.get("text", "text"), task.get("text2"), task.get("group")]
    label = task.get("label", "label")
    names[2:2] = label if isinstance(label, list) else [label]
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
            f"The space cannot be read: {error}. Use text, numbers, lists and dicts, and tables only as the task's "
            "train, dev and test."
        ) from None
