"""Index arithmetic for texts that lie end to end in one array."""

from collections.abc import Iterator

import numpy as np

NO_ROW = -1
"""The place of a token that is in no text, and so has no row in a matrix of the texts' tokens."""


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def members(sizes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the places of the members of some groups, where groups of the given sizes lie end to end."""
    return ranges((np.cumsum(sizes) - sizes)[chosen], sizes[chosen])


def runs(lengths: np.ndarray, tokens: int) -> Iterator[slice]:
    """Cut consecutive texts into runs of about `tokens` tokens. A longer text stays whole."""
    group = (np.cumsum(lengths) - lengths) // tokens
    starts = np.flatnonzero(np.diff(group, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(lengths)], strict=True):
        yield slice(start, stop)


def like_lengths(lengths: np.ndarray, places: int) -> list[np.ndarray]:
    """Group the texts, longest first, so that each group pads to at most `places` or is one text."""
    left = np.argsort(-lengths, kind="stable")
    groups = []
    while len(left):
        size = max(1, places // lengths[left[0]])
        groups.append(left[:size])
        left = left[size:]
    return groups


def padded(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give each text's values a row of at least one column, with zeros after its end."""
    mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
    grid = np.zeros(mask.shape, values.dtype)
    grid[mask] = values
    return grid
