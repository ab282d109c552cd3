"""Lay texts of any length out as windows that an encoder can read, and the windows as batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.encoders.splitting import SplitTexts


def cover(lengths: np.ndarray, rooms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Cover each text evenly with windows of its `room` pieces, which overlap by a quarter or more.

    Return each window's text, its start, and the start and the stop of the pieces that are most central in it.
    """
    excess = np.maximum(lengths - rooms, 0)
    steps = -(-excess // np.maximum(rooms * 3 // 4, 1))
    text = np.repeat(np.arange(len(lengths)), steps + 1)
    number = ranges(np.zeros_like(steps), steps + 1)
    start = number * excess[text] // np.maximum(steps[text], 1)
    central_start = np.where(number == 0, 0, (np.roll(start, 1) + start + rooms[text]) // 2)
    central_stop = np.where(number == steps[text], lengths[text], np.roll(central_start, -1))
    return text, start, central_start, central_stop


@dataclass(frozen=True)
class WindowBatch:
    """Windows padded on the right. The matrices are [windows, time]."""

    windows: np.ndarray
    ids: np.ndarray
    mask: np.ndarray
    owned: np.ndarray
    """Marks each piece of a text in just one of its windows, so that none is pooled twice."""
    prompt: np.ndarray
    """Marks the prefix, if there is one, with the special pieces before it. Some models leave these out of pooling."""


class Windows:
    """Each window holds the opening special pieces, the prefix, a stretch of its text, and the closing pieces."""

    def __init__(self, split: SplitTexts, opening: np.ndarray, closing: np.ndarray, limit: int) -> None:
        self._ids = split.ids
        self._opening = opening
        self._closing = closing
        bodies = split.lengths - split.prefix_lengths
        rooms = limit - len(opening) - len(closing) - split.prefix_lengths
        self.text, start, central_start, central_stop = cover(bodies, rooms)

        # Starts and stops are places in `split.ids`.
        self._prefix_start = (np.cumsum(split.lengths) - split.lengths)[self.text]
        self._prefix_length = split.prefix_lengths[self.text]
        body_start = self._prefix_start + self._prefix_length
        self._start = body_start + start
        self._size = np.minimum(bodies, rooms)[self.text]
        self._central_start = body_start + central_start
        self._central_stop = body_start + central_stop
        self._is_first = start == 0
        self._is_last = central_stop == bodies[self.text]

        self._lead = len(opening) + self._prefix_length
        self.lengths = self._lead + self._size + len(closing)

    def place(self, first: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each run of pieces the window in which its middle is most central.

        Return that window, and the position and the length of as much of the run as it holds. No run may be empty.
        """
        window = np.searchsorted(self._central_stop, first + count // 2, side="right")
        start = np.maximum(first, self._start[window])
        stop = np.minimum(first + count, self._start[window] + self._size[window])
        return window, self._lead[window] + start - self._start[window], stop - start

    def batches(self, pieces: int, *, padded: bool = True) -> Iterator[WindowBatch]:
        """Yield every window that is not empty, longest first, in batches of at most `pieces` or of one window.

        A row is at most a fifth padding. Unless `padded`, only windows of one length share a batch.
        """
        order = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        while len(order):
            longest = self.lengths[order[0]]
            windows = order[: max(pieces // longest, 1)]
            windows = windows[self.lengths[windows] * 5 >= longest * (4 if padded else 5)]
            yield self._batch(windows)
            order = order[len(windows) :]

    def _batch(self, windows: np.ndarray) -> WindowBatch:
        lead = self._lead[windows, None]
        stop = lead + self._size[windows, None]
        positions = np.arange(self.lengths[windows].max())
        mask = positions < self.lengths[windows, None]
        before = positions < lead
        after = mask & (positions >= stop)
        inside = mask & ~before & ~after
        source = self._start[windows, None] + positions - lead

        ids = np.zeros(mask.shape, np.int64)
        ids[:, : len(self._opening)] = self._opening
        prefixes = ranges(self._prefix_start[windows], self._prefix_length[windows])
        ids[before & (positions >= len(self._opening))] = self._ids[prefixes]
        ids[inside] = self._ids[source[inside]]
        ids[after] = np.tile(self._closing, len(windows))

        owned = inside & (source >= self._central_start[windows, None]) & (source < self._central_stop[windows, None])
        owned |= before & self._is_first[windows, None]
        owned |= after & self._is_last[windows, None]
        return WindowBatch(windows, ids, mask, owned, before & (lead > len(self._opening)))
