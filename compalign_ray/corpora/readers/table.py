"""The format `table`: the user's own labelled texts."""

from pathlib import Path

import pyarrow as pa

from compalign_ray.corpora.tables.files import open_table
from compalign_ray.errors import InputError
from compalign_ray.space.task import TaskSpec


def read_table(path: Path, split: str, task: TaskSpec) -> tuple[pa.Table, list[str]]:
    """One file's usable rows, and a note on those left out."""
    table = open_table(path, task)
    roles = [role for role in ("text", "text2", "label", "group") if getattr(task, role) is not None]
    positions = {role: table.column(getattr(task, role), f"task.{role}") for role in roles}
    columns: dict[str, list[str]] = {role: [] for role in roles}
    lacking: dict[str, list[int]] = {"text": [], "label": []}
    for number, row in table.rows():
        cells = {role: row[position].strip() for role, position in positions.items()}
        if not any(cell.strip() for cell in row) or [cell.strip() for cell in row] == table.header:
            continue
        if not cells["text"] or cells.get("text2") == "":
            lacking["text"].append(number)
        elif not cells["label"]:
            lacking["label"].append(number)
        else:
            for role, cell in cells.items():
                columns[role].append(cell)
    if not columns["text"]:
        raise InputError(
            f"{path} has no row with both a text and a label, so the {split} split is empty. Check task.{split}."
        )
    notes = [
        f"{path.name}: {len(numbers):,} rows have no {what} and are left out (the first on line {numbers[0]})."
        for what, numbers in lacking.items()
        if numbers
    ]
    return pa.table({"split": [split] * len(columns["text"]), **columns}), notes
