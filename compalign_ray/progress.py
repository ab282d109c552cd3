"""How long work tells its caller what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Says nothing. The command line has one that draws."""

    def note(self, message: str) -> None:
        """Something that the user should know."""

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        """A step of known or unknown size. Yields a function to call with the amount done so far."""
        yield lambda done: None

    def started(self, out: str) -> None:
        """Trials are about to run, and can be watched in `out`."""

    def trials(self, summary: str, share: float, seconds_left: float | None) -> None:
        """Where the search stands."""


SILENT = Reporter()
