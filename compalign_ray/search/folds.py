"""Run a study under `task.folds`: each fold as a whole study, and then the report that pools them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from compalign_ray.progress import Leader, Reporter
from compalign_ray.report.results import Results
from compalign_ray.search.clock import Stopwatch, slowness
from compalign_ray.search.executor import Executor
from compalign_ray.search.forecast import CLOSING_SECONDS
from compalign_ray.search.plans import BudgetTooSmall
from compalign_ray.search.session import Session
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.folds import FoldedStudy
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.parts import fold_count, fold_location
from compalign_ray.store.study import Study

AUTO_FOLDS = 5
AUTO_BUDGET = 600
"""`folds: auto` gives AUTO_FOLDS folds under a budget of this many seconds or more, and otherwise one test split."""
SHARED_ENCODING = 0.3
"""The most of a budget that the encodings, which all folds share, may take."""

RunSome = Callable[[list[tuple[Expansion, Study]], Reporter], list[Results]]
"""Runs folds side by side, given the space and the store of each."""


def _with_task(expansion: Expansion, **keys: int | None) -> Expansion:
    space = expansion.space
    return replace(expansion, space=space.model_copy(update={"task": space.task.model_copy(update=keys)}))


def settle_folds(expansion: Expansion, study: Study | None = None) -> Expansion:
    """Replace `folds: auto`. A study keeps what it began with, so that a larger budget extends it."""
    task = expansion.space.task
    if task.folds != "auto":
        return expansion
    if task.test or task.date or task.dev_from == "test":
        return _with_task(expansion, folds=None)
    if before := study and study.description():
        return _with_task(expansion, folds=before["space"]["task"].get("folds"))
    return _with_task(expansion, folds=AUTO_FOLDS if (expansion.space.budget or 0) >= AUTO_BUDGET else None)


def folds_to_run(expansion: Expansion) -> int:
    """Return the number of folds that a run takes, or 0 if it is a single study."""
    task = expansion.space.task
    return task.folds if isinstance(task.folds, int) and task.fold is None else 0


def one_fold(expansion: Expansion, number: int, used: float = 0.0) -> Expansion:
    """Return the space of one fold. It shares with the later folds what `used` seconds leave of any budget."""
    fold = _with_task(expansion, fold=number)
    if expansion.space.budget is None:
        return fold
    share = max((expansion.space.budget - used) / (folds_to_run(expansion) - number + 1), 1)
    return replace(fold, space=fold.space.model_copy(update={"budget": share}))


class _FoldReporter(Reporter):
    """Names the folds that are running, and says only once what is true of every fold."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.fold = ""
        self.said: set[str] = set()

    def note(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            self.reporter.note(message)

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        with self.reporter.stage(name, total) as advance:
            yield advance

    def started(self, out: str) -> None:
        self.reporter.started(out)

    def leaders(self, cells: list[Leader]) -> None:
        self.reporter.leaders(cells)

    def trials(self, summary: str, share: float, seconds_left: float | None) -> None:
        self.reporter.trials(f"{self.fold}, {summary}", share, seconds_left)


def _fold_study(study: Study, number: int) -> Study:
    return Study(open_files(fold_location(study.files.location, number), PATIENT))


def run_folds(
    expansion: Expansion,
    session: Session,
    run_some: RunSome,
    executor: Executor,
    reporter: Reporter,
    elapsed: Stopwatch,
) -> Results:
    study = session.study
    count = folds_to_run(expansion)
    at_once = 1 if expansion.space.budget else executor.searches_at_once  # a budget's plan fills every worker by itself
    shown = _FoldReporter(reporter)
    # Preparing the first fold also refuses bad input, before anything in the study changes.
    prepared = session.prepare(one_fold(expansion, 1), _fold_study(study, 1), shown)
    session.revision.begin()
    shared = 0.0
    if budget := expansion.space.budget:
        # Left to the first fold, the encodings would not fit its share of the time.
        executor.encode(prepared, expansion, shown, SHARED_ENCODING * budget)
        shared = _shared_seconds(study, elapsed)
    del prepared
    used = shared
    FoldedStudy.declare(study.files, expansion.space.resolved(), time.time())
    for done in range(0, count, at_once):
        session.check_lease()
        numbers = range(1, count + 1)[done : done + at_once]
        running = f"fold {numbers[0]}" if len(numbers) == 1 else f"folds {numbers[0]} to {numbers[-1]}"
        shown.fold = f"{running} of {count}"
        folds = [(one_fold(expansion, number, used), _fold_study(study, number)) for number in numbers]
        try:
            results = run_some(folds, shown)[-1]
        except BudgetTooSmall as error:
            needed = shared + count * error.needed
            raise BudgetTooSmall(f"{error.cell} in {count} folds", needed, again=error.again) from None
        if budget:
            used += sum(fold.seconds_spent() for _, fold in folds)
        # A cell that did not fit this fold's time cannot be pooled, so later folds spend none on it.
        expansion = replace(expansion, cells=[c for c in expansion.cells if c.name in results.snapshot.cells])
    pooled = FoldedStudy(study.files)
    return session.publish(pooled, pooled.snapshot(), reporter)


def _shared_seconds(study: Study, elapsed: Stopwatch) -> float:
    """Return the time that no fold gets. It never shrinks, so that the same budget again gives a fold no more."""
    earlier = study.seconds_spent() if fold_count(study.description()) else 0
    seconds = max(earlier, slowness(elapsed) * CLOSING_SECONDS + elapsed())
    study.write_seconds_spent(seconds)
    return seconds
