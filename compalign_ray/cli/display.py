"""Progress on stderr: bars on a terminal, and now and then a line in a log."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn
from rich.table import Column, Table
from rich.text import Text

from compalign_ray.progress import Leader, Reporter
from compalign_ray.report.status import duration

LOG_SECONDS = 15.0


def watch_command(logdir: str) -> str:
    return shlex.join(["tensorboard", "--logdir", logdir])


class _Bars(Progress):
    """Progress bars under a leaderboard."""

    leaders: Sequence[Leader] = ()

    def get_renderables(self) -> Iterator[RenderableType]:
        if self.leaders:
            table = Table("cell", "dev", "trials", box=None, pad_edge=False)
            for leader in self.leaders:
                table.add_row(Text(leader.cell), f"{leader.dev_score:.3f}", str(leader.trials))
            yield table
        yield from super().get_renderables()


class _Terminal(Reporter):
    def __init__(self, bars: _Bars) -> None:
        self.bars = bars
        self.line = ""
        self.logged = time.monotonic()
        self.search: TaskID | None = None

    def note(self, message: str) -> None:
        self.bars.console.print(message, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def tell(self, message: str) -> None:
        self.note(message)

    def _show(self, task: TaskID, text: str, share: float, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f"about {duration(seconds_left)} left"
        self.bars.update(task, description=text, completed=share, left=left)
        line = f"{text}: {share:.0%}"
        if left:
            line += f", {left}"
        if leaders := self.bars.leaders:
            line += f"; {leaders[0].cell} leads with {leaders[0].dev_score:.3f} on dev"
        if not self.bars.console.is_interactive and line != self.line and time.monotonic() > self.logged + LOG_SECONDS:
            self.note(line)
            self.line = line
            self.logged = time.monotonic()

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        task = self.bars.add_task(name, total=1 if total else None, left="")
        start = time.monotonic()

        def advance(done: float) -> None:
            if total and done:
                self._show(task, name, done / total, (time.monotonic() - start) * (total / done - 1))

        try:
            yield advance
        finally:
            self.bars.remove_task(task)
        seconds = time.monotonic() - start
        if seconds > 1 and total:
            self.note(f"{name}: done in {duration(seconds)}")

    def started(self, logdir: str) -> None:
        self.note(f"To watch the trials:\n  {watch_command(logdir)}")

    def leaders(self, cells: list[Leader]) -> None:
        self.bars.leaders = cells

    def trials(self, summary: str, share: float, seconds_left: float | None) -> None:
        if self.search is None:
            self.search = self.bars.add_task("", total=1, left="")
        self._show(self.search, f"Trials: {summary}", share, seconds_left)


@contextmanager
def terminal(*, bars: bool = True) -> Iterator[Reporter]:
    """Yield a reporter on stderr. Without `bars`, a terminal gets the lines that a log gets."""
    console = Console(stderr=True, force_interactive=None if bars else False)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
        BarColumn(bar_width=16),
        TextColumn("{task.fields[left]}"),
    )
    quiet = not console.is_interactive
    progress = _Bars(
        *columns, console=console, transient=True, refresh_per_second=4, disable=quiet, redirect_stdout=False
    )
    progress.start()
    try:
        yield _Terminal(progress)
    finally:
        if not quiet:
            progress.stop()
