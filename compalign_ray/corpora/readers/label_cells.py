"""The labels of one file's rows, from a column of labels, a column of 0/1 vectors or a column for each label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from compalign_ray.corpora.tables import indicators
from compalign_ray.corpora.tables.labels import LabelReader, is_interval
from compalign_ray.corpora.task_keys import TaskKeys

Cells = tuple[str, ...]
"""A row's cell in each of the task's columns of labels."""

_TARGETS = {
    "label": (LabelReader.one, pa.string()),
    "multi-label": (LabelReader.several, pa.list_(pa.string())),
    "score": (LabelReader.number, pa.string()),
}
"""For each target, how a cell is read and how the result is kept."""


def vector_width(rows: Sequence[Cells], task: TaskKeys) -> int:
    """Return the length of the 0/1 vectors that the rows have as labels, or 0."""
    if task.target == "score" or len(task.label_columns) > 1 or task.rules.label_vectors == "as-lists":
        return 0
    return indicators.vector_width(Counter(cell for (cell,) in rows))


@dataclass
class LabelCells:
    """It reads the labels of `rows`. `names` has the name of each class number, and `width` is the vectors' length."""

    task: TaskKeys
    rows: Sequence[Cells]
    names: Mapping[str, str]
    width: int

    def __post_init__(self) -> None:
        self._read, self.type = _TARGETS[str(self.task.target)]
        distinct = set(self.rows)
        normalised = self.task.rules.normalised
        self._classes = {normalised(spelling): normalised(name) for spelling, name in self.task.labels.items()}
        if self.width or len(self.task.label_columns) > 1:
            self._reader = LabelReader(names=self.names if len(self.names) == self.width else {})
        else:
            lists = not all(is_interval(cell) for (cell,) in distinct)
            self._reader = LabelReader(self.task.label_separator, self.names, lists)
        # A blank stands for 0 only in a sheet that never spells 0 out.
        self._blank = "" if any(indicators.is_off(cell) for cells in distinct for cell in cells) else "0"

    def label(self, cells: Cells) -> Any:
        """Return a row's label, or None if it has none. Raise ValueError with the fault and its fix."""
        cell: str | None = cells[0]
        if len(cells) > 1:
            columns = list(map(self.task.rules.normalised, self.task.label_columns))
            cell = indicators.marked(columns, [mark or self._blank for mark in cells])
        elif self.width:
            cell = indicators.marked_places(cells[0], self.width)
        label = None if cell is None else self._read(self._reader, cell)
        if isinstance(label, list):
            return sorted({self._classes.get(name, name) for name in label})
        return None if label is None else self._classes.get(label, label)
