"""Choose each feature column's code from its cells in train."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.features.coding import ColumnCode, FeatureCoder, read_cell
from compalign_ray.corpora.features.columns import feature_cells
from compalign_ray.corpora.features.evidence import binned, explained_share, numbered
from compalign_ray.corpora.features.numbers import NumberStyle
from compalign_ray.tasks.kind import TaskKind

MOST_RAMPS = 16
ROWS_A_RAMP = 25
MOST_CATEGORIES = 500
LEAST_ROWS = 3
"""A category with fewer training rows shares one flag with all the rare and the unseen ones."""
NUMERIC_SHARE = 0.8
"""A column has numbers if this share of its distinct values are numbers."""
LEAST_EVIDENCE = 5.0
"""Held-out log likelihood, in nats, that shows a column or a finer code to say something about the label."""
FAINT_WEIGHT = 0.125
"""The weight of a column that says nothing by itself. It can still count together with others, and adds less noise."""


@dataclass(frozen=True)
class FeatureCells:
    """One column's cells, as numbers if they are such, and as categories."""

    style: NumberStyle | None
    numbers: np.ndarray
    categories: list[str]

    @classmethod
    def read(cls, cells: Sequence[str]) -> "FeatureCells":
        distinct = dict.fromkeys(cells)
        style: NumberStyle | None = NumberStyle.of(distinct)
        read = {cell: read_cell(cell, style) for cell in distinct}
        is_number = {category: not np.isnan(number) for number, category in read.values() if category}
        if sum(is_number.values()) < max(NUMERIC_SHARE * len(is_number), 2):
            style = None
            read = {cell: read_cell(cell, None) for cell in distinct}
        return cls(style, np.array([read[cell][0] for cell in cells]), [read[cell][1] for cell in cells])

    @cached_property
    def present(self) -> np.ndarray:
        """The numbers, without the cells that have none."""
        return self.numbers[~np.isnan(self.numbers)]

    @property
    def are_whole(self) -> bool:
        return self.style is not None and not (self.present % 1).any()

    def share(self, outcomes: np.ndarray) -> float:
        """Return the share of the outcomes' log loss that the column removes, by its values or by their sizes."""
        return max(self.share_by_value(outcomes), self.share_by_size(outcomes))

    def share_by_value(self, outcomes: np.ndarray) -> float:
        """Return `explained_share` with each value as a category."""
        return explained_share(numbered(self.categories), outcomes)

    def share_by_size(self, outcomes: np.ndarray) -> float:
        """Return `explained_share` with the numbers in bins, as coarse or as fine as does best."""
        counts = (2, 4, MOST_RAMPS) if self.style else ()
        return max((explained_share(binned(self.numbers, bins), outcomes) for bins in counts), default=0.0)


def outcomes_of(rows: pa.Table, kind: TaskKind) -> np.ndarray:
    """Number each row's class, or the stratum of its labels or its score."""
    return numbered(kind.strata(rows["label"].to_pylist()))


def fit_coder(train: pa.Table, kind: TaskKind) -> FeatureCoder:
    """Fit a code to each feature column of a corpus's train split."""
    columns = feature_cells(train)
    if not columns:
        return FeatureCoder()
    outcomes = outcomes_of(train, kind)
    return FeatureCoder([_fit_column(name, FeatureCells.read(cells), outcomes) for name, cells in columns.items()])


def _fit_column(name: str, cells: FeatureCells, outcomes: np.ndarray) -> ColumnCode:
    by_value = cells.share_by_value(outcomes)
    by_size = cells.share_by_size(outcomes)
    counts = np.bincount(outcomes)
    least_share = LEAST_EVIDENCE / max(-float(counts @ np.log(counts / len(outcomes))), 1)
    weight = 1.0 if max(by_value, by_size) > least_share else FAINT_WEIGHT
    if cells.style is None:
        return ColumnCode(name, _common(cells.categories), weight=weight)
    # Whole numbers are codes, such as those of shops, if their values say more about the label than their sizes do.
    are_codes = cells.are_whole and by_value > by_size + least_share
    pairs = zip(cells.categories, np.isnan(cells.numbers), strict=True)
    categories = _common([category for category, is_word in pairs if is_word or are_codes])
    return ColumnCode(name, categories, cells.style, _knots(cells.present), float(np.median(cells.present)), weight)


def _common(categories: list[str]) -> list[str]:
    counts = Counter(categories)
    ranked = sorted(counts, key=lambda category: (-counts[category], category))
    return [category for category in ranked[:MOST_CATEGORIES] if counts[category] >= LEAST_ROWS]


def _knots(numbers: np.ndarray) -> list[float]:
    """Return every value, if there are few, or else quantiles. Further ones keep an outlier from flattening a ramp."""
    distinct = np.unique(numbers)
    if len(distinct) > MOST_RAMPS + 1:
        ramps = int(np.clip(len(numbers) // ROWS_A_RAMP, 2, MOST_RAMPS))
        tail = max(0.01, LEAST_ROWS / len(numbers))
        distinct = np.unique(np.quantile(numbers, [*np.linspace(0, 1, ramps + 1), tail, 1 - tail], method="nearest"))
    return distinct.tolist()
