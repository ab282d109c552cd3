"""A matrix that is too large to be one array."""

from collections.abc import Sequence
from typing import Self

import numpy as np

NO_ROW = -1


class Shards:
    """The rows of several arrays, end to end. The arrays may be mapped from files or shared, and are never joined."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.parts = list(parts)
        self.bounds = np.cumsum([0, *map(len, parts)])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.parts + other.parts)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of some rows, with zeros for NO_ROW."""
        taken = np.zeros((len(rows), self.parts[0].shape[1]), self.parts[0].dtype)
        owners = np.searchsorted(self.bounds, rows, side="right") - 1
        for owner in np.unique(owners[rows != NO_ROW]):
            chosen = owners == owner
            taken[chosen] = self.parts[owner][rows[chosen] - self.bounds[owner]]
        return taken
