"""What the cell of a label holds under each `target`: one class, several, or a number."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from compalign_ray.corpora.tables.annotations import taxonomy_labels
from compalign_ray.corpora.tables.cells import as_cells, items_of
from compalign_ray.tasks.mixing import JOINER

HIDDEN = "-1"
"""Published data sets give this label to the rows whose label they withhold."""
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
"""In a column of numbers, these stand for a gap."""
MAX_SCORE = 1e30
_SEPARATORS = "|;,#+"
_STRUCTURE = re.compile(r"""(\[\s*[\[{]|\{\s*["']).*[\]}]""", re.DOTALL)


def is_structure(cell: str) -> bool:
    """Tell whether a cell is an object, or a list of lists or objects."""
    return bool(_STRUCTURE.fullmatch(cell))


def listed(cell: str) -> list[str] | None:
    """Return the labels of a cell that is a list, or an object that marks some labels as chosen, or else None."""
    items = items_of(cell)
    if items is None and is_structure(cell):
        items = _chosen(cell)
    if items is None:
        return None
    return list(dict.fromkeys(filter(None, map(str.strip, as_cells(items)))))


def _chosen(cell: str) -> list[str | float]:
    """Read {"choices": [...]} or [{"taxonomy": [...]}], as Label Studio has them, or spaCy's {"a": 1, "b": 0}."""
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        value = None
    match value:
        case [{"taxonomy": paths}] | {"taxonomy": paths} if (labels := taxonomy_labels(paths)) is not None:
            return list(labels)
    if isinstance(value, dict):
        if list(value) == ["choices"] and (choices := items_of(json.dumps(value["choices"]))) is not None:
            return choices
        if all(mark in (0, 1) for mark in value.values()):
            return [name for name, mark in value.items() if mark]
    raise ValueError(f"{cell[:60]!r} is a structure, and not a label or a list of labels. Name another column")


def is_interval(cell: str) -> bool:
    """Tell whether a cell could name a class by its bounds, as [0, 5] does."""
    items = items_of(cell) or []
    return len(items) == 2 and not any(isinstance(item, str) for item in items)


def separator_of(cells: Collection[str]) -> str | None:
    """Return the mark that seems to join labels in some distinct cells, since what it joins also stands alone."""
    for mark in _SEPARATORS:
        split = [{part.strip() for part in cell.split(mark)} - {""} for cell in cells]
        alone = {part for parts in split if len(parts) == 1 for part in parts}
        joined = [parts for parts in split if len(parts) > 1]
        # A path such as `cards|lost`, or a name such as `arts, crafts`, has no part that is a label by itself.
        if sum(bool(parts & alone) for parts in joined) > len(joined) / 2:
            return mark
    return None


@dataclass(frozen=True)
class LabelReader:
    """Each method returns None for a row without a label, and raises ValueError with the fault and its fix."""

    separator: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """The name of each class that the file gives by number."""
    lists: bool = True
    """Whether a cell that looks like a list is one."""

    def one(self, cell: str) -> str | None:
        labels = listed(cell) if self.lists else None
        if labels is None:
            labels = [cell]
        if len(labels) > 1:
            raise ValueError(f"the row has several labels, {cell[:60]}. Set `target: multi-label`")
        return (self._named(labels[0]) or None) if labels else None

    def several(self, cell: str) -> list[str]:
        labels = listed(cell)
        if labels is None:
            labels = [part.strip() for part in cell.split(self.separator)] if self.separator else [cell]
        labels = [name for name in map(self._named, labels) if name]
        for label in labels:
            if JOINER in label:
                raise ValueError(
                    f"the label {label[:60]!r} holds {JOINER}, which stands between the labels of a prediction. If it "
                    f'separates labels here too, set `label_separator: "{JOINER}"`; otherwise rename the label'
                )
        return sorted(set(labels))

    def number(self, cell: str) -> str | None:
        if cell.lower() in MISSING:
            return None
        if not NUMBER.fullmatch(cell):
            raise ValueError(f"{cell[:60]!r} is not a number. Write decimals with a point, and no unit or separator")
        if abs(float(cell)) > MAX_SCORE:
            raise ValueError(f"{cell[:60]} is past the limit of {MAX_SCORE:g}. Give the scores in a larger unit")
        return cell

    def _named(self, label: str) -> str:
        if label == HIDDEN and self.names and label not in self.names.values():
            return ""
        return self.names.get(label, label)
