"""Read a labelled table as the models' studies read theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compalign_ray.corpora.features.strays import StrayCells
from compalign_ray.corpora.readers.label_cells import LabelCells, vector_width
from compalign_ray.corpora.readers.table_rows import class_names, values_of
from compalign_ray.corpora.spellings import as_number
from compalign_ray.corpora.tables.cells import text_of
from compalign_ray.corpora.tables.labels import separator_of
from compalign_ray.corpora.tables.table import Row, Table, is_empty
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.manifest import LABEL_KEYS

Models = Mapping[str, TextClassifier]
"""Some models by name, the oldest first."""


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a label, and something for at least one of the models to read."""

    place: str
    labels: list[Any]
    """For each row: a class, a list of classes, or a number as text."""
    inputs: dict[str, list[list[str]]]
    """For each model, a list of cells for each of its columns."""
    groups: list[str] | None
    notes: list[str]


def target_of(model: TextClassifier) -> str:
    """Return the `target` of a table whose labels are like the model's answers."""
    if not model.predicts_labels:
        return "score"
    return "label" if model.kind.has_classes else "multi-label"


def common_spellings(models: Models) -> dict[str, str]:
    """Merge the models' maps of spellings, so that labels which any of them joins are one class for all.

    Where they disagree, the later model is right, and its name for a class is the one that is shown.
    """
    merged: dict[str, str] = {}
    for model in models.values():
        own = model.description.get(LABEL_KEYS, {}).get("labels", {})
        merged = {spelling: own.get(name, name) for spelling, name in merged.items()} | own
        merged = {spelling: name for spelling, name in merged.items() if spelling not in own.values()}
    return {spelling: merged.get(name, name) for spelling, name in merged.items()}


def read_labelled(table: Table, models: Models, label_columns: Sequence[str]) -> LabelledRows:
    """Read all of a table. Without `label_columns`, those of the models' studies are taken."""
    positions = {name: _input_positions(table, name, model) for name, model in models.items()}
    header = [cell.strip() for cell in table.header]
    rows = [(line, row) for line, row in table.rows() if not is_empty(row) and [*map(str.strip, row)] != header]
    task = _task_keys(table, rows, models, label_columns)
    notes = list(table.notes)

    def leave_out(kept: list[bool], why: str) -> list[Row]:
        if lines := [line for (line, _), is_kept in zip(rows, kept, strict=True) if not is_kept]:
            notes.append(f"Left out: {len(lines):,} rows {why} (the first on line {lines[0]}).")
        return [row for row, is_kept in zip(rows, kept, strict=True) if is_kept]

    def inputs(name: str) -> list[list[str]]:
        return [[text_of(row[position]) for _, row in rows] for position in positions[name]]

    for column, values in task.leave_out.items():
        for position in table.positions(column)[:1]:
            cells = (task.rules.normalised(row[position].strip()) for _, row in rows)
            kept = [values_of(cell, task).isdisjoint(map(task.rules.normalised, values)) for cell in cells]
            rows = leave_out(kept, f"whose {column!r} is {' or '.join(values)}, as in the study")
    answerable = {row for name, model in models.items() for row in model.layout.answerable(inputs(name))}
    rows = leave_out([number in answerable for number in range(len(rows))], "without a text")
    labels = _labels(table, rows, task, models)
    rows = leave_out([label is not None for label in labels], "without a label")
    if not any(labels):
        raise InputError(
            f"{table.place} has no row with both a text and a label in {' or '.join(map(repr, task.label_columns))}. "
            "Give a labelled file, or name its column of labels with --label."
        )
    for name, model in models.items():
        strays = StrayCells(model.coder)
        strays.count(model.layout.feature_cells(inputs(name)), [line for line, _ in rows])
        notes += [note for note in strays.notes() if note not in notes]
    group = table.positions(task.group)[:1] if task.group else []
    groups = [row[group[0]].strip() for _, row in rows] if group else None
    labels = [label for label in labels if label is not None]
    return LabelledRows(table.place, labels, {name: inputs(name) for name in models}, groups, notes)


def _input_positions(table: Table, name: str, model: TextClassifier) -> list[int]:
    advice = f"that name in the header, since {name} reads it"
    first, *others = model.columns
    return [table.role("text", first, advice), *(table.column(column, advice) for column in others)]


def _task_keys(table: Table, rows: list[Row], models: Models, given: Sequence[str]) -> TaskKeys:
    """Take the keys of the last study whose labels the table has. A study with more columns of labels goes first."""
    target = target_of(next(iter(models.values())))
    stored = [model.description[LABEL_KEYS] for model in models.values() if LABEL_KEYS in model.description]
    tasks = [TaskKeys(format="table", target=target, **keys | {"labels": {}}) for keys in stored]
    present = [task for task in tasks if all(map(table.positions, task.label_columns))]
    if present:
        task = max(reversed(present), key=lambda task: len(task.label_columns))
    else:
        task = tasks[-1] if tasks else TaskKeys(format="table", target=target)
    columns = list(given) or (task.label_columns if present else _guess_columns(table, rows, models, task))
    separator = task.label_separator
    if target == "multi-label" and not separator and len(columns) == 1:
        position = table.role("label", columns[0], "--label")
        separator = separator_of({*(row[position] for _, row in rows), *_classes(models)})
    return task.model_copy(update={"label": columns[0] if len(columns) == 1 else columns, "label_separator": separator})


def _classes(models: Models) -> set[str]:
    return {label for model in models.values() for label in model.labels if model.predicts_labels}


def _guess_columns(table: Table, rows: list[Row], models: Models, task: TaskKeys) -> list[str]:
    """Find the labels where no export names a column that the table has, as one of an earlier release cannot."""
    if all(map(table.positions, task.label_columns)):
        return task.label_columns
    classes = _classes(models)
    if len(classes) > 1 and all(map(table.positions, classes)):
        return sorted(classes)
    holding = [
        name
        for position, name in enumerate(table.header)
        if sum(row[position].strip() in classes for _, row in rows) > len(rows) / 2
    ]
    # What `predict` has added would make a model look perfect.
    holding = [name for name in holding if name != "prediction" and not name.startswith("top_")]
    return holding if len(holding) == 1 else task.label_columns


def _labels(table: Table, rows: list[Row], task: TaskKeys, models: Models) -> list[Any]:
    """Return each row's label in the models' spelling, or None if it has none."""
    positions = [table.role("label", name, "--label") for name in task.label_columns]
    cells = [tuple(task.rules.normalised(row[position].strip()) for position in positions) for _, row in rows]
    classes = _classes(models)
    spellings = common_spellings(models)
    names = class_names(table, task) if classes else {}
    if classes.isdisjoint(spellings.get(name, name) for name in names.values()):
        names = {}  # the models have the bare numbers
    reader = LabelCells(task, cells, names, vector_width(cells, task))

    def spelled(label: str) -> str:
        if label not in classes and label not in spellings and as_number(label) in {*classes, *spellings}:
            label = as_number(label)  # pandas writes 1.0 for 1 in a column with gaps
        return spellings.get(label, label)

    labels: dict[tuple[str, ...], Any] = {}
    for (line, _), row in zip(rows, cells, strict=True):
        if row in labels:
            continue
        try:
            label = reader.label(row)
        except ValueError as error:
            raise InputError(f"{table.place}, line {line}: {error}.") from None
        labels[row] = sorted(set(map(spelled, label))) if isinstance(label, list) else label and spelled(label)
    return [labels[row] for row in cells]
