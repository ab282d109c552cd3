"""A space that is given as a dict, whose splits may be tables."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from compalign_ray.corpora.corpus import SPLITS
from compalign_ray.errors import InputError
from compalign_ray.in_python.tables import as_parquet
from compalign_ray.inference.given_texts import is_table
from compalign_ray.store.location import open_files

TABLES = "tables"
"""The study's folder for them. `export` and a resumed run read them again."""


def with_stored_tables(space: Mapping[str, Any], out: str) -> dict[str, Any]:
    """Write the space's tables into the study, and return a plain copy of the space that names those files."""
    task = space.get("task")
    if not isinstance(task, Mapping):
        return _plain(space)
    tables = {split: task[split] for split in SPLITS if is_table(task.get(split))}
    for split in SPLITS:
        if split not in tables:
            check_is_path(task.get(split), f"task.{split}")
    document = _plain({**space, "task": {key: value for key, value in task.items() if key not in tables}})
    names = _read_columns(document["task"])
    contents = {split: as_parquet(table, f"The {split} table", names) for split, table in tables.items()}
    files = open_files(out)
    for split, content in contents.items():
        key = f"{TABLES}/{split}-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
        files.write(key, content)
        document["task"][split] = files.place(key)
    if tables:
        document["task"].setdefault("format", "table")
    return document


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
