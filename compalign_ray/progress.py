"""How long work tells its caller what it is doing."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Leader(NamedTuple):
    cell: str
    dev_score: float
    trials: int
    """How many of its trials have ended."""


class Reporter:
    """Says nothing. The command line has one that draws."""

    def note(self, message: str) -> None:
        """Something that the user should know."""

    def tell(self, message: str) -> None:
        """Something that went well, and that the user need not act on."""

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        """A step of known or unknown size. Yields a function to call with the amount done so far."""
        yield lambda done: None

    def started(self, logdir: str) -> None:
        """Trials are about to run, and TensorBoard will find their curves under `logdir`."""

    def leaders(self, cells: list[Leader]) -> None:
        """The cells that are best so far, the best first."""

    def trials(self, summary: str, share: float, seconds_left: float | None) -> None:
        """Where the search stands."""


class _Warnings(Reporter):
    def note(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)


SILENT = Reporter()
WARNINGS = _Warnings()
"""This reporter shows no progress, and gives each note as a `UserWarning`."""
