"""Run a study that has several tasks, or folds, or both. Each of these parts runs as a whole study."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import psutil

from compalign_ray.models.own.records import OWN_CODE, records_of
from compalign_ray.preparation.prepare import shared_sources
from compalign_ray.progress import Reporter
from compalign_ray.report.results import Results, write_results
from compalign_ray.search.clock import Stopwatch, slowness
from compalign_ray.search.estimate import resident_bytes
from compalign_ray.search.executor import Executor
from compalign_ray.search.folds import folds_to_run, folds_with_all_words, one_fold
from compalign_ray.search.forecast import CLOSING_SECONDS
from compalign_ray.search.part_reporter import PartReporter
from compalign_ray.search.plans import BudgetTooSmall
from compalign_ray.search.session import Session
from compalign_ray.search.shares import Shares, task_weights, training_bytes, with_budget
from compalign_ray.search.task_turns import TaskTurns
from compalign_ray.search.turns import Tuning, Turn
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.task_set import resolved_tasks
from compalign_ray.store.folds import FoldedStudy
from compalign_ray.store.parts import StudyOfParts, curves_location, fold_count, task_names

SHARED_ENCODING = 0.3
"""The most of a task's time that its encodings may take, if its folds share them."""
MEMORY_SHARE = 0.15
"""Parts run side by side only as far as their data fit this share of the free memory. The driver holds them twice."""


@dataclass(frozen=True)
class Part:
    task: str
    """Its task's name, which is empty in a space without `tasks`."""
    fold: int
    """The number of its fold, or 0 if its task has none."""


RunSome = Callable[[Mapping[Part, Expansion], Turn, PartReporter], list[Results]]
"""Runs parts side by side, given the space of each."""


@dataclass(frozen=True)
class _Size:
    """The bytes of one part's training text, of its arrays, and of what the encoding stage adds to those."""

    text: int
    shared: int
    encoded: int


def parts_of(tasks: Mapping[str, Expansion]) -> list[Part]:
    return [Part(name, fold) for name, task in tasks.items() for fold in range(1, folds_to_run(task) + 1) or [0]]


class PartsRun:
    def __init__(
        self, tasks: Mapping[str, Expansion], session: Session, executor: Executor, reporter: Reporter
    ) -> None:
        self.tasks = dict(tasks)
        self.session = session
        self.executor = executor
        self.budget = next(iter(tasks.values())).space.budget
        self.before = session.study.description()
        self.turns = list(dict.fromkeys([*(self.before or {}).get("turns", []), *tasks]))
        """The tasks in the order in which they joined the study, so that reordering them moves no time between them."""
        self.parts = sorted(parts_of(tasks), key=lambda part: self.turns.index(part.task))
        logdir = curves_location(session.study.files.location, has_tasks="" not in tasks, has_folds=True)
        common_notes = set.intersection(*(set(task.notes) for task in tasks.values()))
        self.reporter = PartReporter(reporter, logdir, common_notes)
        self.results: dict[str, Results] = {}

    def run(self, run_some: RunSome, elapsed: Stopwatch) -> dict[str, Results]:
        """Run every part, and return the results of each named task."""
        sizes = self._prepare()
        self.session.revision.begin()
        weights = task_weights({name: size.text for name, size in sizes.items()})
        shares = None
        if self.budget:
            shares = Shares(self.budget, self._common_seconds(elapsed), [weights[part.task] for part in self.parts])
        self._declare()
        # A budget's plan fills every worker by itself.
        batches = _batches(self.parts, sizes, 1 if shares else self.executor.searches_at_once)
        held = max(_held_bytes([sizes[part.task] for part in batch]) for batch in batches)
        with self.executor.kept_running(held) if len(batches) > 1 else nullcontext():
            if shares and len(self.tasks) > 1:
                self._take_turns(run_some, shares, weights, elapsed)
            else:
                for batch in batches:
                    self._run_batch(batch, run_some, shares, Turn())
        return {name: self.results[name] for name in self.tasks if name}

    def _take_turns(self, run_some: RunSome, whole: Shares, weights: Mapping[str, float], elapsed: Stopwatch) -> None:
        given = {part.task: self.tasks[part.task] for part in self.parts}
        parts = {name: parts_of({name: task}) for name, task in given.items()}

        def run_task(name: str, shares: Shares, turn: Turn) -> None:
            self.tasks[name] = given[name]  # with the cells that a fold had no time for in its last turn
            for part in parts[name]:
                self._run_batch([part], run_some, shares, turn)

        revision = self.session.revision
        has_ended = revision.results and not revision.unfinished
        last_budget = self.before["space"].get("budget") if self.before and has_ended else None
        TaskTurns(
            tasks=given,
            parts={name: [self.session.part(name, part.fold) for part in parts[name]] for name in given},
            weights=weights,
            budget=whole.budget,
            common_seconds=whole.common_seconds,
            turn_seconds=slowness(elapsed) * (self.executor.start_seconds + CLOSING_SECONDS),
            elapsed=elapsed,
            run_task=run_task,
        ).run(has_new_time=whole.budget > (last_budget or 0))

    def _prepare(self) -> dict[str, _Size]:
        """Prepare the first part of each task, which refuses bad input before anything in the study changes."""
        session = self.session
        readers = {name: folds_with_all_words(task) for name, task in self.tasks.items()}
        session.sources = shared_sources(readers, self.reporter)
        sizes, to_encode = {}, {}
        for part in (part for part in self.parts if part.fold <= 1):
            study = session.part(part.task, part.fold)
            prepared = session.prepare(self._space(part), study, part.task, self.reporter.about(part.task))
            text = training_bytes(prepared.corpus)
            sizes[part.task] = _Size(text, prepared.shared_bytes(), prepared.encoded_bytes())
            # Left to the first fold, the encodings would not fit its share of the time.
            if self.budget and part.fold:
                to_encode[part.task] = prepared
        weights = task_weights({name: size.text for name, size in sizes.items()})
        for name, prepared in to_encode.items():
            share = weights[name] * folds_to_run(self.tasks[name]) / sum(weights[part.task] for part in self.parts)
            seconds = SHARED_ENCODING * share * (self.budget or 0)
            self.executor.encode(prepared, self.tasks[name], self.reporter.about(name), seconds)
        return sizes

    def _common_seconds(self, elapsed: Stopwatch) -> float:
        """Return the time that no part gets. It never shrinks, so that the same budget again gives a part no more."""
        study = self.session.study
        earlier = study.seconds_spent() if fold_count(self.before) or task_names(self.before) else 0
        reports = 1 + sum(bool(name and folds_to_run(task)) for name, task in self.tasks.items())
        seconds = max(earlier, slowness(elapsed) * reports * CLOSING_SECONDS + elapsed())
        study.write_seconds_spent(seconds)
        return seconds

    def _declare(self) -> None:
        now = time.time()
        if "" not in self.tasks:
            space = resolved_tasks({name: task.space for name, task in self.tasks.items()})
            own_code = records_of(name for task in self.tasks.values() for name in task.own_code)
            StudyOfParts.declare(self.session.study.files, space, now, {"turns": self.turns, OWN_CODE: own_code})
        for name, task in self.tasks.items():
            if folds_to_run(task):
                StudyOfParts.declare(self.session.part(name).files, task.space.resolved(), now, {})

    def _space(self, part: Part, shares: Shares | None = None) -> Expansion:
        task = self.tasks[part.task]
        expansion = one_fold(task, part.fold) if part.fold else task
        return with_budget(expansion, shares.seconds()) if shares else expansion

    def _run_batch(self, batch: Sequence[Part], run_some: RunSome, shares: Shares | None, turn: Turn) -> None:
        self.session.check_lease()
        self.reporter.running = ("tuning " if isinstance(turn, Tuning) else "") + self._label(batch)
        try:
            results = run_some({part: self._space(part, shares) for part in batch}, turn, self.reporter)
        except BudgetTooSmall as error:
            name = batch[0].task
            folds = f" in {folds_to_run(self.tasks[name])} folds" if batch[0].fold else ""
            needed = shares.budget_for(error.needed) if shares else error.needed
            raise BudgetTooSmall(f"{error.cell}{name and f' on {name}'}{folds}", needed, again=error.again) from None
        for part, ended in zip(batch, results, strict=True):
            if shares:
                shares.spend(self.session.part(part.task, part.fold).seconds_spent())
            self._take(part, ended)

    def _take(self, part: Part, results: Results) -> None:
        task = self.tasks[part.task]
        if not part.fold:
            self.results[part.task] = results
        elif part.fold < folds_to_run(task):
            # A cell that did not fit this fold's time cannot be pooled, so later folds spend none on it.
            cells = [cell for cell in task.cells if cell.name in results.snapshot.cells]
            self.tasks[part.task] = replace(task, cells=cells)
        elif part.task:
            pooled = FoldedStudy(self.session.part(part.task).files)
            with self.reporter.about(part.task).stage("Writing the report"):
                self.results[part.task] = write_results(pooled, pooled.snapshot())

    def _label(self, batch: Sequence[Part]) -> str:
        first, last = batch[0], batch[-1]
        if first.task != last.task:
            return f"{len(batch)} {'tasks and folds' if any(part.fold for part in batch) else 'tasks'}"
        names = list(dict.fromkeys(part.task for part in self.parts))
        words = [f"task {names.index(first.task) + 1} of {len(names)} ({first.task})"] if first.task else []
        if first.fold:
            folds = f"fold {first.fold}" if first == last else f"folds {first.fold} to {last.fold}"
            words.append(f"{folds} of {folds_to_run(self.tasks[first.task])}")
        return ", ".join(words)


def _batches(parts: Sequence[Part], sizes: Mapping[str, _Size], most: int) -> list[list[Part]]:
    """Group the parts that are to run side by side."""
    room = MEMORY_SHARE * psutil.virtual_memory().available
    batches = [[parts[0]]]
    for part in parts[1:]:
        joined = [*batches[-1], part]
        if len(joined) <= most and sum(sizes[other.task].shared for other in joined) <= room:
            batches[-1] = joined
        else:
            batches.append([part])
    return batches


def _held_bytes(sizes: Sequence[_Size]) -> int:
    return resident_bytes(sum(size.shared for size in sizes), sum(size.encoded for size in sizes))
