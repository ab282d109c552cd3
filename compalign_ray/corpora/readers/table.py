"""The format `table`: the user's own labelled texts."""

from pathlib import Path

import pyarrow as pa

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter
from compalign_ray.section import SpaceFault


def read_table(path: Path, split: str, task: TaskKeys) -> tuple[pa.Table, list[str]]:
    """Return one file's usable rows, and a note on those left out."""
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


class OwnTable(Format):
    name = "table"
    keys = (*Format.keys, "train", "dev", "test", "text", "text2", "label", "group", *TableOptions.model_fields)
    usually_lacks = ("dev", "test")

    def check(self, task: TaskKeys) -> None:
        if task.train is None:
            raise ValueError("A table is named by `train: FILE`, with `dev` and `test` if you have them.")
        if task.label in (task.text, task.text2):
            raise ValueError(SpaceFault(("label",), "It is also the text's column. Name another."))

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        tables = []
        notes = []
        for split, location in (("train", task.train), ("dev", task.dev), ("test", task.test)):
            if location:
                rows, own_notes = read_table(fetch(location, reporter), split, task)
                tables.append(rows)
                notes += own_notes
        return pa.concat_tables(tables), notes

    def generated(self, task: TaskKeys) -> bool:
        return str(task.train).startswith(demo.PREFIX)

    def columns(self, task: TaskKeys) -> list[str]:
        return [task.text] if task.text2 is None else [task.text, task.text2]
