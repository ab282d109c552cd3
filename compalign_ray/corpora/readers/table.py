"""The format `table`: the user's own labelled texts."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora import spellings
from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.table_rows import VECTOR_WIDTH, class_names, open_task_table, usable_rows
from compalign_ray.corpora.tables.labels import separator_of
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.corpora.tracing import FILE, file_names
from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter
from compalign_ray.section import SpaceFault
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import LABEL
from compalign_ray.tasks.multi_label import MULTI_LABEL
from compalign_ray.tasks.regression import REGRESSION

_CODES = b"class numbers"
"""The key, in the rows' metadata, of the names that the training file has for its classes' numbers."""


def read_table(path: Path, split: str, task: TaskKeys) -> tuple[pa.Table, list[str]]:
    """Return one file's usable rows, and notes on those left out."""
    table = open_task_table(path, task)
    return usable_rows(table, split, task, class_names(table, task))


class OwnTable(Format):
    name = "table"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {"label": LABEL, "multi-label": MULTI_LABEL, "score": REGRESSION}
    keys = (
        *Format.keys,
        *("train", "dev", "test", "text", "text2", "label", "group", "label_separator", "numeric_labels", "leave_out"),
        *("features", "labels", "min_class_size", "id", "date", "date_order", "folds", "fold"),
        *TableOptions.model_fields,
    )
    grows = True
    usually_lacks = ("dev", "test")

    def check(self, task: TaskKeys) -> None:
        if task.train is None:
            raise ValueError("A table is named by `train: FILE`, with `dev` and `test` if you have them.")
        if set(self.columns(task)) & set(task.label_columns):
            raise ValueError(SpaceFault(("label",), "It is also the text's column. Name another."))
        for role, names in (("the label's", task.label_columns), ("a text's", self.columns(task))):
            if taken := set(task.features) & set(names):
                raise ValueError(SpaceFault(("features",), f"{min(taken)!r} is also {role} column. Leave it out."))
        if len(task.label_columns) > 1 and task.target == "score":
            raise ValueError(SpaceFault(("label",), "A score is one column. Name one, and run a study for each."))
        if task.label_separator is not None and task.target != "multi-label":
            raise ValueError(SpaceFault(("label_separator",), "It needs `target: multi-label`. Add that."))
        if isinstance(task.folds, int) and (task.test or task.dev_from == "test"):
            other = "task.test" if task.test else "`dev_from: test`"
            raise ValueError(SpaceFault(("folds",), f"Folds take the place of a test split. Remove them, or {other}."))
        if isinstance(task.folds, int) and task.date:
            raise ValueError(SpaceFault(("folds",), "Folds test rows of every date. Remove them, or task.date."))
        if task.date_order and not task.date:
            raise ValueError(SpaceFault(("date_order",), "It needs task.date. Name the column of the dates."))
        for key in ("labels", "min_class_size"):
            if getattr(task, key) and task.target == "score":
                raise ValueError(SpaceFault((key,), "A score has no classes. Remove it."))
        if task.fold and not (isinstance(task.folds, int) and task.fold <= task.folds):
            raise ValueError(SpaceFault(("fold",), f"It needs task.folds of {max(task.fold, 2)} or more."))

    def usual_target(self, keys: Mapping[str, Any]) -> str | None:
        has_label_columns = isinstance(keys.get("label"), list | tuple) and len(keys["label"]) > 1
        return "multi-label" if has_label_columns else "label"

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        tables: list[pa.Table] = []
        notes = []
        train_names: dict[str, str] = {}
        files = _files(task)
        for (split, location), name in zip(files, file_names([location for _, location in files]), strict=True):
            table = open_task_table(fetch(location, reporter), task)
            names = class_names(table, task) if task.target != "score" else {}
            if task.id and not tables:  # only the first file has to have it
                table.column(task.id, "task.id")
            if not tables:
                train_names = names
            elif train_names:
                names = names or train_names
            elif not set(names.values()) & set(self.classes(task, tables[0])):
                names = {}  # train has the bare numbers
            width = int(tables[0].schema.metadata[VECTOR_WIDTH]) if tables else None
            rows, file_notes = usable_rows(table, split, task, names, width)
            tables.append(rows.append_column(FILE, pa.repeat(name, len(rows))))
            notes += file_notes
        rows = self._spelled_once(pa.concat_tables(tables, promote_options="default"), task)
        if task.target == "multi-label" and len(task.label_columns) == 1:
            _check_separator(rows, task)
        return rows.replace_schema_metadata({_CODES: json.dumps(train_names)}), notes

    def _spelled_once(self, rows: pa.Table, task: TaskKeys) -> pa.Table:
        """Refuse one number in two spellings, or give it one, as `numeric_labels` says."""
        if task.numeric_labels is None:
            files = ", ".join(location for _, location in _files(task))
            spellings.check_numbers(self.classes(task, rows), files)
        if not task.numeric_labels or task.target == "score":
            return rows
        spelled = cache(spellings.as_number)
        labels = [
            spelled(label) if isinstance(label, str) else sorted(set(map(spelled, label)))
            for label in rows["label"].to_pylist()
        ]
        return rows.set_column(rows.column_names.index("label"), "label", pa.array(labels, rows["label"].type))

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        """Named classes keep the order that their numbers have as text, so the names change no trial."""
        names = json.loads((train.schema.metadata or {}).get(_CODES, "{}"))
        numbers = {name: number for number, name in names.items()}
        named = self.kinds[task.target].classes_in(train["label"].to_pylist())
        return sorted(set(named), key=lambda name: numbers.get(name, name))

    def generated(self, task: TaskKeys) -> bool:
        return all(file.startswith(demo.PREFIX) for file in task.train_files)

    def columns(self, task: TaskKeys) -> list[str]:
        return task.text_parts if task.text2 is None else [*task.text_parts, task.text2]


def _files(task: TaskKeys) -> list[tuple[str, str]]:
    """Return each file with its split, those of train first."""
    others = [(split, file) for split, file in (("dev", task.dev), ("test", task.test)) if file]
    return [*(("train", file) for file in task.train_files), *others]


def _check_separator(rows: pa.Table, task: TaskKeys) -> None:
    """Refuse labels that look joined where no row has two, since each combination would become a class."""
    if pc.max(pc.list_value_length(rows["label"])).as_py() > 1:
        return
    labels = set(pc.list_flatten(rows["label"]).to_pylist())
    if separator := separator_of(labels):
        example = min(label for label in labels if separator in label)
        raise InputError(
            f"{task.source}: no row has two labels, but {example[:60]!r} looks like several. "
            f'Set `label_separator: "{separator}"`.'
        )
