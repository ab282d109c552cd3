"""Hold out the latest rows of a table."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

import numpy as np


def latest_parts(dates: np.ndarray, groups: np.ndarray, count: int, share: float) -> np.ndarray:
    """Number the rows of the latest part 1, those of the part before it 2, and so on. The earliest rows get 0.

    Rows of one date stay together. A group counts from its earliest row, so a later row never takes it out of train.

    Args:
        dates: Each row's date as a number, which is minus infinity if it has none.
        groups: A number for each row, below the number of rows. Rows with the same one stay together.
        count: The number of parts. With too few different dates, there are none.
        share: Each part is about this share of the rows that the later parts leave.
    """
    starts = _starts(dates, groups)
    values, earlier = np.unique(np.sort(starts), return_index=True)
    parts = np.zeros(len(dates), int)
    end = len(values)
    for part in range(1, count + 1) if len(values) > count else ():
        first = count + 1 - part  # which leaves a date for each earlier part
        end = first + int(np.abs(earlier[first:end] - (1 - share) ** part * len(dates)).argmin())
        parts[(starts >= values[end]) & (parts == 0)] = part
    return parts


def earlier_halves(dates: np.ndarray, groups: np.ndarray, classes: Sequence[Sequence[str]]) -> np.ndarray:
    """Return a mask of the earlier half of each class, with its groups. A new class is learned from these rows."""
    starts = _starts(dates, groups)
    members = defaultdict(list)
    for row, names in enumerate(classes):
        for name in names:
            members[name].append(row)
    mask = np.zeros(len(dates), bool)
    for rows in members.values():
        mask[rows] |= starts[rows] <= median_low(dates[rows].tolist())
    return np.isin(groups, groups[mask])


def _starts(dates: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the earliest date in each row's group."""
    earliest = np.full(len(dates), np.inf)
    np.minimum.at(earliest, groups, dates)
    return earliest[groups]
