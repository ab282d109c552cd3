"""Guess which columns of a user's table hold the text and the label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compalign_ray.corpora.corpus import MAX_CLASSES
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.options import TableOptions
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
    """Further columns with few enough values to be the label."""

    @property
    def uneven(self) -> bool:
        return max(self.classes.values()) >= 3 * min(self.classes.values())

    def sentence(self) -> str:
        others = f" The label could also be {', '.join(map(repr, self.other_labels))}." if self.other_labels else ""
        return (
            f"The text is in {self.text!r} and the label in {self.label!r}: {self.classes.total():,} rows, "
            f"{len(self.classes)} {'uneven ' * self.uneven}classes, about {self.words:,} words.{others}"
        )


def guess_columns(path: Path, options: TableOptions, text: str | None, label: str | None) -> Guess:
    table = open_table(path, options)
    rows = [row for _, row in table.rows()]
    columns = {name: [row[i].strip() for row in rows if row[i].strip()] for i, name in enumerate(table.header) if name}
    lengths = {name: sum(map(len, cells)) * len(set(cells)) / max(len(cells), 1) for name, cells in columns.items()}

    def settle(given: str | None, option: str, usual: Sequence[str], candidates: list[str]) -> str:
        if given:
            return table.header[table.column(given, option)]
        if not candidates:
            raise InputError(
                f"{path}: no column looks like the {option[2:]}; there are {', '.join(map(repr, columns))}. "
                f"Name one with {option}, or give --header-row if a title stands above the header."
            )
        return next((name for name in candidates if name.lower() in usual), candidates[0])

    longest = max(lengths.values())
    by_length = sorted((n for n in columns if n != label and lengths[n] > longest / 4), key=lambda n: -lengths[n])
    text = settle(text, "--text", _TEXT_NAMES, by_length)
    most = min(MAX_CLASSES, max(len(rows) // 3, 2))
    few = [name for name in reversed(columns) if name != text and 2 <= len(set(columns[name])) <= most]
    label = settle(label, "--label", _LABEL_NAMES, few)
    if len(set(columns[label])) < 2:
        raise InputError(f"{path}: the column {label!r} has fewer than two values. Name another with --label.")
    words = sum(len(cell.split()) for cell in columns[text])
    return Guess(text, label, Counter(columns[label]), words, [name for name in few if name != label])
