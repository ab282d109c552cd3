"""Count the new cells that should hold a number and do not. ONNX exports carry this module."""

from collections import Counter
from collections.abc import Sequence

from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.row_layout import Columns


class StrayCells:
    def __init__(self, coder: FeatureCoder) -> None:
        self._codes = coder.columns
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def count(self, cells: Columns, lines: Sequence[int]) -> None:
        """Look at some rows, given a list of cells for each feature, and each row's line."""
        for code, column in zip(self._codes, cells, strict=True):
            strays = set(filter(code.is_unreadable, set(column)))
            for line, cell in zip(lines, column, strict=True):
                if cell in strays:
                    self._counts[code.name] += 1
                    self._first.setdefault(code.name, f"{cell[:40]!r} on line {line}")

    def notes(self) -> list[str]:
        return [
            f"{name!r} has no number in {count:,} of the rows, such as {self._first[name]}. It is unknown there."
            for name, count in self._counts.items()
        ]
