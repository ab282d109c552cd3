"""Progress and notes of a run that has several tasks or folds."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import copy

from compalign_ray.progress import Leader, Reporter


class PartReporter(Reporter):
    """Names the parts that are running and the task that a note is about, and says nothing twice."""

    def __init__(self, reporter: Reporter, logdir: str, common_notes: Collection[str]) -> None:
        """`logdir` holds the curves of all parts. The `common_notes` are true of every task."""
        self.reporter = reporter
        self.logdir = logdir
        self.common_notes = common_notes
        self.running = ""
        self.prefix = ""
        self.said: set[str] = set()
        self.has_started = False

    def about(self, task: str) -> Reporter:
        """Return the reporter for the work on one task."""
        reporter = copy(self)
        reporter.prefix = task and f"Task {task}: "
        return reporter

    def note(self, message: str) -> None:
        if message not in self.common_notes:
            message = self.prefix + message
        if message not in self.said:
            self.said.add(message)
            self.reporter.note(message)

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        with self.reporter.stage(self.prefix + name, total) as advance:
            yield advance

    def started(self, logdir: str) -> None:
        if not self.has_started:
            self.has_started = True
            self.reporter.started(self.logdir)

    def leaders(self, cells: list[Leader]) -> None:
        self.reporter.leaders(cells)

    def trials(self, summary: str, share: float, seconds_left: float | None) -> None:
        self.reporter.trials(f"{self.running}, {summary}", share, seconds_left)
