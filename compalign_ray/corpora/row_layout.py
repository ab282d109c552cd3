"""Which of a row's cells are texts and which are features. ONNX exports carry this module, so it needs only Python."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from compalign_ray.models.controls.terms import PART_BREAK, split_text

Columns = Sequence[Sequence[str]]
"""A list of cells for each of a model's columns."""
_BLANK_LINES = re.compile(r"\n{2,}")


def joined_text(parts: Sequence[str]) -> str:
    """Make one text of a row's text cells. PART_BREAK stands between them and nowhere else, so it can be split again.

    Example:
        >>> joined_text(["Late", "It never came.\\n\\nWhy?"])
        'Late\\n\\nIt never came.\\nWhy?'
    """
    if len(parts) == 1:
        return parts[0]
    return PART_BREAK.join(_BLANK_LINES.sub("\n", part.strip()) for part in parts)


def can_answer(texts: Iterable[str], features: Iterable[str]) -> bool:
    """Say whether a row gives a model something to go on: its text, or both texts of a pair, or else any feature."""
    return all(map(str.strip, texts)) or any(map(str.strip, features))


@dataclass(frozen=True)
class RowLayout:
    """A model's columns are the parts of its text, then a pair's second text, and then its features."""

    text_columns: list[str]
    features: list[str]
    paired: bool

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> Self:
        """Read the layout off the contents of `model.json`."""
        columns = description["columns"]
        texts = len(columns) - len(description["features"])
        return cls(columns[:texts], columns[texts:], description["shape"]["paired"])

    @property
    def parts(self) -> int:
        """The number of columns that make up the text, or a pair's first."""
        return len(self.text_columns) - self.paired

    @property
    def has_lines(self) -> bool:
        """Whether a plain line can stand for a row, as one text or as a pair."""
        return self.parts == 1 and not self.features

    def texts(self, columns: Columns) -> list[Sequence[str]]:
        """Return each row's text as the networks read it, and for a pair also each row's second text."""
        first = [joined_text(row) for row in zip(*columns[: self.parts], strict=True)]
        return [first, columns[self.parts]] if self.paired else [first]

    def columns(self, joined: Columns) -> list[list[str]]:
        """Return the model's columns, given a corpus's: the joined text, any second text, and the features."""
        rows = [split_text(text, self.parts) for text in joined[0]]
        return [*([row[part] for row in rows] for part in range(self.parts)), *map(list, joined[1:])]

    def feature_cells(self, columns: Columns) -> Columns:
        return columns[len(self.text_columns) :]

    def answerable(self, columns: Columns) -> list[int]:
        """Return the numbers of the rows that get a prediction."""
        texts = self.texts(columns)
        rows = zip(*texts, *self.feature_cells(columns), strict=True)
        return [number for number, row in enumerate(rows) if can_answer(row[: len(texts)], row[len(texts) :])]
