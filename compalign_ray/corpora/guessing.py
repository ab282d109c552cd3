"""Guess which columns of a user's table hold the text and the label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compalign_ray.corpora.corpus import MAX_CLASSES
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table, is_empty
from compalign_ray.errors import InputError

_TEXT_NAMES = ("text", "sentence", "review", "body", "content", "message", "comment", "description")
_LABEL_NAMES = ("label", "labels", "class", "category", "target", "sentiment", "intent", "topic")


@dataclass(frozen=True)
class Guess:
    text: str
    label: str
    classes: Counter[str]
    words: int
    other_labels: list[str]
    """The further columns that have few enough values to be the label."""

    @property
    def uneven(self) -> bool:
        return max(self.classes.values()) >= 3 * min(self.classes.values())

    def sentence(self) -> str:
        classes = "uneven classes" if self.uneven else "classes"
        sentence = (
            f"The text is in {self.text!r} and the label in {self.label!r}: {self.classes.total():,} rows, "
            f"{len(self.classes)} {classes}, about {self.words:,} words."
        )
        if self.other_labels:
            sentence += f" The label could also be {', '.join(map(repr, self.other_labels))}."
        return sentence


def guess_columns(path: Path, options: TableOptions, text: str | None, label: str | None) -> Guess:
    """Guess the columns that `text` and `label` do not name. The rows that count are those that a study would use."""
    table = open_table(path, options)
    stripped = ([cell.strip() for cell in row] for _, row in table.rows())
    rows = [row for row in stripped if not is_empty(row) and row != table.header]
    if not rows:
        raise InputError(f"{path} has a header and no rows. Give a table with a text and a label in each row.")
    columns = {name: [row[i] for row in rows if row[i]] for i, name in enumerate(table.header) if name}
    if label:
        label = table.header[table.column(label, "--label")]

    text_position = _choose(table, text, "--text", _TEXT_NAMES, _text_candidates(columns, label))
    text = table.header[text_position]
    most_classes = min(MAX_CLASSES, max(len(rows) // 3, 2))
    candidates = [name for name in reversed(columns) if name != text and 2 <= len(set(columns[name])) <= most_classes]
    label_position = _choose(table, label, "--label", _LABEL_NAMES, candidates)
    label = table.header[label_position]

    usable = [row for row in rows if row[text_position] and row[label_position]]
    classes = Counter(row[label_position] for row in usable)
    if len(classes) < 2:
        raise InputError(f"{path}: the column {label!r} has fewer than two values. Name another with --label.")
    words = sum(len(row[text_position].split()) for row in usable)
    return Guess(text, label, classes, words, [name for name in candidates if name != label])


def _text_candidates(columns: dict[str, list[str]], label: str | None) -> list[str]:
    """Return the columns that hold much text when repeated cells count once, the fullest first."""
    sizes = {name: sum(map(len, cells)) * len(set(cells)) / max(len(cells), 1) for name, cells in columns.items()}
    least = max(sizes.values()) / 4
    return sorted((name for name in columns if name != label and sizes[name] > least), key=lambda name: -sizes[name])


def _choose(table: Table, given: str | None, option: str, usual: Sequence[str], candidates: list[str]) -> int:
    """Return the position of the given column, else of a candidate with a usual name, else of the first candidate."""
    if given:
        return table.column(given, option)
    if not candidates:
        names = ", ".join(repr(name) for name in table.header if name)
        raise InputError(
            f"{table.place}: no column looks like the {option.removeprefix('--')}; there are {names}. "
            f"Name one with {option}, or give --header-row if a title stands above the header."
        )
    return table.column(next((name for name in candidates if name.lower() in usual), candidates[0]), option)
