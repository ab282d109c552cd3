"""The space that `init` would write, for tables in memory."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compalign_ray.corpora.guessing.keys import guess_keys
from compalign_ray.corpora.guessing.summary import summarise
from compalign_ray.corpora.guessing.tagged import tagged_keys
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.errors import InputError
from compalign_ray.in_python.spaces import check_is_path, parts_of
from compalign_ray.in_python.tables import as_parquet
from compalign_ray.inference.given_texts import is_column, is_table
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import SILENT, WARNINGS
from compalign_ray.space.document import parse
from compalign_ray.space.first_encoder import find_encoder
from compalign_ray.space.first_space import check_task, write_space

_COLUMN_KEYS = ("text", "text2", "features", "label", "group", "id", "date")


def first_space(
    splits: Mapping[str, Any], given: Mapping[str, Any], encoder: str | Path | bool, vectors: Sequence[str | Path]
) -> dict[str, Any]:
    """Return the space as a dict, and warn of each doubtful guess. `given` has the task's keys that the user set."""
    with tempfile.TemporaryDirectory(prefix="compalign-tables-") as scratch:
        files = {split: _as_files(tables, split, Path(scratch)) for split, tables in splits.items()}
        given = {key: _column_names(value) if key in _COLUMN_KEYS else value for key, value in given.items()}
        options = check_task({**files, **given})
        if "text" in given:  # the caller will pass texts to `predict`, and has no space to look over
            given.setdefault("features", [])
        first, *others = (fetch(file, SILENT) for file in (*options.train_files, options.dev, options.test) if file)
        if tagged := tagged_keys(first, given):
            raise InputError(
                f"The table holds tagged tokens, and `fit` labels whole texts. Use `api.run` with `format: "
                f"{tagged['format']}`, or pass `target` to label each row as a whole."
            )
        keys, remarks = guess_keys(first, options, given, others)
        summary = summarise(check_task({**files, **keys}), SILENT)
    if "text" not in given and len(summary.task.columns) > 1 + summary.task.paired:
        remarks.insert(0, f"{summary.sentence()} To read other columns, pass `text` and `features`.")
    for remark in (*remarks, *summary.remarks):
        WARNINGS.note(remark)
    found = None
    if encoder:
        found = find_encoder(None if encoder is True else str(encoder), summary.task.language, WARNINGS)
    space = parse(write_space("fit", files, summary, keys, list(map(str, vectors)), None, found))[0]
    space["task"] |= splits
    return space


def _column_names(value: Any) -> str | list[str]:
    """Return the name of a column, or of each of several. A DataFrame's may be numbers."""
    return as_cells(map(str, value)) if is_column(value) else as_cells([str(value)])[0]


def _as_files(tables: Any, split: str, scratch: Path) -> str | list[str]:
    files = [_as_file(table, name, scratch) for name, table in parts_of(split, tables).items()]
    return files if len(files) > 1 else files[0]


def _as_file(table: Any, name: str, scratch: Path) -> str:
    if not is_table(table):
        check_is_path(table, f"The {name} table")
        return str(table)
    path = scratch / f"{name}.parquet"
    path.write_bytes(as_parquet(table, f"The {name} table"))
    return str(path)
