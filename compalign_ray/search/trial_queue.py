"""The trials that wait for a worker, and the order in which they start."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from compalign_ray.store.records import Trial

NEARLY_AS_LONG = 0.6
"""Chains of work that take at least this share of the longest count as equally long, and so keep their order.

That keeps similar cells shuffled. If all of a cell's trials ran at once, none would wait at a rung for its rivals.
"""


class _Queued(NamedTuple):
    place: int
    trial: Trial
    chain: int
    """The epochs that may have to run one after another once it starts: its own, and then a confirmation's."""


class TrialQueue:
    """Each cell's trials start in the order in which they came. So do all trials, unless `longest_first` is set."""

    def __init__(self) -> None:
        self.lines: dict[str, deque[_Queued]] = {}
        """By cell. None is empty."""
        self.places = itertools.count(1)
        self.longest_first = False
        """Whether the cells with the longest chain of work go first, so that short ones fill the study's end."""
        self.epochs: Counter[str] = Counter()
        self.epoch_seconds: dict[str, float] = {}
        """Each cell's mean. A cell that has none yet counts as being as slow as any."""

    def __bool__(self) -> bool:
        return bool(self.lines)

    def __iter__(self) -> Iterator[Trial]:
        return (queued.trial for line in self.lines.values() for queued in line)

    def of_cell(self, cell: str) -> Iterator[Trial]:
        return (queued.trial for queued in self.lines.get(cell, ()))

    def add(self, trial: Trial, chain: int, *, first: bool = False) -> None:
        line = self.lines.setdefault(trial.cell, deque())
        if first:
            line.appendleft(_Queued(-next(self.places), trial, chain))
        else:
            line.append(_Queued(next(self.places), trial, chain))

    def keep(self, wanted: Callable[[Trial], bool]) -> None:
        lines = {cell: deque(queued for queued in line if wanted(queued.trial)) for cell, line in self.lines.items()}
        self.lines = {cell: line for cell, line in lines.items() if line}

    def time(self, cell: str, seconds: float) -> None:
        """Take note of how long one of a cell's epochs took."""
        self.epochs[cell] += 1
        mean = self.epoch_seconds.get(cell, 0.0)
        self.epoch_seconds[cell] = mean + (seconds - mean) / self.epochs[cell]

    def peek(self, suits: Callable[[Trial], bool]) -> Trial | None:
        """Return the trial that should start next on a worker, among those at the front of their cells."""
        heads = sorted(line[0] for line in self.lines.values())
        if self.longest_first:
            seconds = [head.chain * self.epoch_seconds.get(head.trial.cell, math.inf) for head in heads]
            longest = max(filter(math.isfinite, seconds), default=0.0)
            urgent = [head for head, span in zip(heads, seconds, strict=True) if span >= NEARLY_AS_LONG * longest]
            heads = urgent + heads
        return next((head.trial for head in heads if suits(head.trial)), None)

    def pop(self, cell: str) -> None:
        """Remove the trial at the front of a cell."""
        self.lines[cell].popleft()
        if not self.lines[cell]:
            del self.lines[cell]
