"""Turn the cells of feature columns into the numbers that models read. ONNX exports carry this module."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from compalign_ray.corpora.features.numbers import NumberStyle
from compalign_ray.corpora.row_layout import Columns
from compalign_ray.corpora.tables.cells import feature_text
from compalign_ray.corpora.tables.labels import MISSING

_GAPS = MISSING | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "<na>", "nil"}
"""In a column of numbers, these stand for an empty cell."""
_WHOLE_AS_FLOAT = re.compile(r"(-?\d+)\.0+")


def category_of(cell: str) -> str:
    """Return a cell as categories are compared: without its case and spacing, and with `7.0` as `7`."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return whole[1] if (whole := _WHOLE_AS_FLOAT.fullmatch(text)) else text


def read_cell(cell: str, style: NumberStyle | None) -> tuple[float, str]:
    """Return a cell's number, or NaN, and its category. A column without a `style` has no numbers."""
    category = category_of(cell)
    if style is None:
        return math.nan, category
    if math.isnan(number := style.read(cell)):
        return number, "" if category in _GAPS else category
    return number, f"{number + 0:.15g}"


@dataclass(frozen=True)
class ColumnCode:
    """One column's code has a ramp between each two knots, a flag for each category, and a last flag for the rest.

    A ramp rises from 0 to 1 between its knots (Gorishniy et al. 2022), so even a linear model fits any curve, and
    neither a column's scale nor an outlier matters. A cell without a number has the ramps of the median.
    """

    name: str
    categories: list[str]
    """The common values, where "" is an empty cell. In a column of numbers, they are its words or its codes."""
    style: NumberStyle | None = None
    """Only a column of numbers has this and the next two."""
    knots: Sequence[float] = ()
    median: float = 0.0
    weight: float = 1.0
    """The factor of the whole code."""

    @property
    def width(self) -> int:
        return max(len(self.knots) - 1, 0) + len(self.categories) + 1

    @property
    def is_telling(self) -> bool:
        """Whether the column says something about the label by itself."""
        return self.weight == 1

    @property
    def has_codes(self) -> bool:
        """Whether some of its numbers are also categories."""
        return any(not math.isnan(read_cell(category, self.style)[0]) for category in self.categories)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {category: place for place, category in enumerate(self.categories)}

    def matrix(self, cells: Sequence[str]) -> np.ndarray:
        """Return the code of each cell, (cells, width). Each distinct cell is read once."""
        distinct: dict[str, int] = {}
        rows = [distinct.setdefault(cell, len(distinct)) for cell in map(feature_text, cells)]
        read = [read_cell(cell, self.style) for cell in distinct]
        numbers = np.array([number for number, _ in read], float)
        is_word = np.isnan(numbers)
        flags = np.zeros((len(read), len(self.categories) + 1), np.float16)
        flags[np.arange(len(read)), [self._places.get(category, -1) for _, category in read]] = 1
        flags[~is_word, -1] = 0
        knots = np.array(self.knots, float)
        ramps = (np.where(is_word, self.median, numbers)[:, None] - knots[:-1]) / np.diff(knots)
        return (np.hstack([ramps.clip(0, 1).astype(np.float16), flags]) * np.float16(self.weight))[rows]

    def is_unreadable(self, cell: str) -> bool:
        """Say whether a cell of a column of numbers has neither a number nor a word that was common in training."""
        number, category = read_cell(cell, self.style)
        return self.style is not None and math.isnan(number) and category != "" and category not in self._places


@dataclass(frozen=True)
class FeatureCoder:
    """The codes of all feature columns. It is fitted on train alone, and stored with an export."""

    columns: Sequence[ColumnCode] = ()

    @classmethod
    def load(cls, stored: Iterable[Mapping[str, Any]]) -> Self:
        styled = ({**column, "style": column["style"] and NumberStyle(**column["style"])} for column in stored)
        return cls([ColumnCode(**column) for column in styled])

    def stored(self) -> list[dict[str, Any]]:
        return [asdict(column) | {"knots": list(column.knots)} for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def matrix(self, cells: Columns) -> np.ndarray:
        """Return the rows' features, (rows, width), given a list of cells for each of one or more columns."""
        return np.hstack([column.matrix(given) for column, given in zip(self.columns, cells, strict=True)])
