"""The usable rows of one file of the format `table`, with notes on the others."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from compalign_ray.corpora import spellings
from compalign_ray.corpora.features.columns import FEATURE
from compalign_ray.corpora.readers.label_cells import Cells, LabelCells, vector_width
from compalign_ray.corpora.row_layout import can_answer, joined_text
from compalign_ray.corpora.tables.annotations import VERDICT_COLUMN, VERDICTS
from compalign_ray.corpora.tables.cells import feature_text, items_of, text_of
from compalign_ray.corpora.tables.dates import DateFault, read_dates
from compalign_ray.corpora.tables.labels import HIDDEN
from compalign_ray.corpora.tables.table import Table, is_empty
from compalign_ray.corpora.tables.titles import open_with_columns
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.corpora.tracing import ID, LINE, line_text
from compalign_ray.errors import InputError

VECTOR_WIDTH = b"vector width"
"""The key, in the rows' metadata, of the length of the 0/1 vectors that the labels were read from, or 0."""
DATE = "date"
"""Under `task.date`, this column has the seconds since 1970 of each training row that has a date."""


def open_task_table(path: Path, task: TaskKeys) -> Table:
    return open_with_columns(path, task, [*task.text_parts, *task.label_columns])


def text_positions(table: Table, task: TaskKeys) -> list[int]:
    """Return where the columns of the text are."""
    if isinstance(task.text, str):
        return [table.role("text", task.text, "task.text")]
    return [table.column(name, "task.text") for name in task.text]


def class_names(table: Table, task: TaskKeys) -> dict[str, str]:
    """Return the names that the file has for the numbers in its column of labels."""
    if not isinstance(task.label, str) or task.rules.class_numbers == "as-given":
        return {}
    column = table.header[table.role("label", task.label, "task.label")]
    names = list(map(task.rules.normalised, table.keys.classes.get(column, []))) if table.keys else []
    usable = len(set(names)) == len(names) and all(names)
    return {str(number): name for number, name in enumerate(names)} if usable else {}


def usable_rows(
    table: Table, split: str, task: TaskKeys, names: Mapping[str, str], width: int | None = None
) -> tuple[pa.Table, list[str]]:
    """Return the rows that have a text and a label, and the notes for the user. `width` is train's VECTOR_WIDTH."""
    lacking: dict[str, list[int]] = {"text": [], "label": []}
    numbers, columns, notes = _cells(table, split, task, lacking["text"])
    cells: list[Cells] = columns.pop("label")
    if len(cells) > 1 and {spellings.as_number(cell) for row in set(cells) for cell in row} == {HIDDEN}:
        fix = "Give a file with labels" if split == "train" else f"Remove task.{split} to draw one from train"
        raise InputError(
            f"{table.place}: the {split} split has no labels. Every one is {HIDDEN}, which is how data sets hide "
            f"them. {fix}; `predict` can label this one."
        )
    reader = LabelCells(task, cells, names, vector_width(cells, task) if width is None else width)
    labels: dict[Cells, Any] = {}

    def place(row: int) -> str:
        return f"{table.place}, {line_text(numbers[row], columns[ID][row] if ID in columns else None)}"

    for row, (number, cell) in enumerate(zip(numbers, cells, strict=True)):
        if cell not in labels:
            try:
                labels[cell] = reader.label(cell)
            except ValueError as error:
                raise InputError(f"{place(row)}: {error}.") from None
        if labels[cell] is None:
            lacking["label"].append(number)
    if not any(labels.values()):
        raise InputError(
            f"{table.place} has no row with both a text and a label, so the {split} split is empty. Check task.{split}."
        )
    notes += [
        f"{table.name}: {len(lines):,} rows have no {what} and are left out (the first on line {lines[0]})."
        for what, lines in lacking.items()
        if lines
    ]
    arrays = {role: pa.array(values, pa.string()) for role, values in columns.items()}
    arrays["label"] = pa.array([labels[cell] for cell in cells], reader.type)
    arrays[LINE] = pa.array(numbers, pa.int64())
    if DATE in columns:
        try:
            arrays[DATE] = pa.array(read_dates(columns[DATE], task.date_order), pa.float64())
        except DateFault as fault:
            raise InputError(f"{place(columns[DATE].index(fault.cell))}: the date {fault}.") from None
        if undated := arrays[DATE].null_count:
            notes.append(f"{table.name}: {undated:,} rows have no date, and count as the earliest.")
    rows = pa.table({"split": [split] * len(cells), **arrays}, metadata={VECTOR_WIDTH: str(reader.width)})
    return rows.filter(rows["label"].is_valid()), [*table.notes, *notes]


def _cells(
    table: Table, split: str, task: TaskKeys, textless: list[int]
) -> tuple[list[int], dict[str, list[Any]], list[str]]:
    """Return the lines of the rows that are wanted, their cells by role, and notes. `textless` gets those lines."""
    parts = text_positions(table, task)
    roles = [role for role in ("text2", "group") if getattr(task, role) is not None]
    roles += [ID] if task.id and table.positions(task.id) else []
    roles += [DATE] if task.date and split == "train" else []
    positions = {role: table.role(role, getattr(task, role), f"task.{role}") for role in roles}
    label_positions = [table.role("label", name, "task.label") for name in task.label_columns]
    features = {FEATURE + name: table.column(name, "task.features") for name in task.features}
    _check_label_is_unread(table, [*parts, *features.values()], label_positions)
    positions |= features
    normalised = task.rules.normalised
    unwanted = {
        table.column(name, "task.leave_out"): set(map(normalised, values)) for name, values in task.leave_out.items()
    }
    for values in (values for position, values in unwanted.items() if position in label_positions):
        values |= {normalised(spelling) for spelling, name in task.labels.items() if normalised(name) in values}
    header = list(map(normalised, table.header))
    verdict = table.header.index(VERDICT_COLUMN) if VERDICT_COLUMN in table.header else None
    verdicts: Counter[str] = Counter()
    left_out: dict[int, int] = defaultdict(int)
    numbers = []
    columns: dict[str, list[Any]] = {role: [] for role in ("text", *positions, "label")}
    for number, raw in table.rows():
        row = [normalised(cell.strip()) for cell in raw]
        if is_empty(row) or (task.has_header and row == header):
            continue
        reason = next((n for n, values in unwanted.items() if values & values_of(row[n], task)), None)
        if reason is not None:
            left_out[reason] += 1
            continue
        cells = {role: row[position] for role, position in positions.items()}
        cells |= {role: normalised(feature_text(raw[position]).strip()) for role, position in features.items()}
        cells |= {role: text_of(cells[role]).strip() for role in ("text2", *features) if role in cells}
        cells["text"] = joined_text([text_of(row[position]).strip() for position in parts])
        texts = [cells[role] for role in ("text", "text2") if role in cells]
        if not can_answer(texts, [cells[role] for role in features]):
            textless.append(number)
            continue
        if verdict is not None and verdict not in label_positions and len(verdicts) <= len(VERDICTS):
            verdicts[row[verdict]] += 1
        numbers.append(number)
        columns["label"].append(tuple(row[position] for position in label_positions))
        for role, cell in cells.items():
            columns[role].append(cell)
    notes = [
        f"{table.name}: {count:,} rows are left out, whose {table.header[n]!r} is {' or '.join(sorted(unwanted[n]))}."
        for n, count in left_out.items()
    ]
    return numbers, columns, notes + _verdict_notes(table, verdicts)


def _check_label_is_unread(table: Table, read: list[int], labels: list[int]) -> None:
    """Names match in any case and spacing, so two that differ can be one column."""
    if shared := set(read) & set(labels):
        raise InputError(
            f"{table.place}: the column {table.header[min(shared)]!r} has the label, so a model cannot read it. "
            "Take it out of task.text and task.features."
        )


def values_of(cell: str, task: TaskKeys) -> set[str]:
    """Return a cell and, if it holds several values, each of them."""
    parts = items_of(cell) or (cell.split(task.label_separator) if task.label_separator else [])
    return {cell, *(str(part).strip() for part in parts)}


def _verdict_notes(table: Table, verdicts: Counter[str]) -> list[str]:
    doubtful = sorted(verdicts.keys() - {"accept"})
    if not doubtful or not verdicts.keys() <= VERDICTS:
        return []
    return [
        f"{table.name}: {verdicts.total() - verdicts['accept']:,} rows have {' or '.join(doubtful)} as their "
        f"{VERDICT_COLUMN!r}, and are used like the others. To leave them out, set "
        f"`leave_out: {{{VERDICT_COLUMN}: [{', '.join(doubtful)}]}}`."
    ]
