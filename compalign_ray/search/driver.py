"""Run a study from its space to its tables."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from compalign_ray.errors import CompalignError
from compalign_ray.inputs.cache import check_cache
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.trial_ids import TrialIds, describe, make_plan
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.all_tasks import AllTasks
from compalign_ray.report.results import Results, write_results
from compalign_ray.report.search_advice import search_advice
from compalign_ray.search.changes import causes_of_change, leaves_the_tables
from compalign_ray.search.clock import Clock, OutOfTime, Stopwatch, stopwatch
from compalign_ray.search.earlier_trials import EarlierTrials
from compalign_ray.search.ensemble import add_ensemble
from compalign_ray.search.executor import Executor, Search
from compalign_ray.search.executors import executor_within
from compalign_ray.search.folds import settle_folds
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.part_reporter import PartReporter
from compalign_ray.search.parts import Part, PartsRun, parts_of
from compalign_ray.search.plans import BudgetTooSmall, choose_plan
from compalign_ray.search.same_task import check_same_layout
from compalign_ray.search.session import Session
from compalign_ray.search.student.cell import StudentSearch
from compalign_ray.search.student.teacher import Teacher, TeacherFailed
from compalign_ray.search.student.timing import StudentTime
from compalign_ray.search.study_precision import with_study_precision
from compalign_ray.search.study_rules import with_study_rules
from compalign_ray.search.turns import Turn
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.task_set import TaskSet, in_task
from compalign_ray.store.folds import FoldedStudy
from compalign_ray.store.location import PATIENT, no_empty_folder_left, open_files
from compalign_ray.store.parts import curves_location
from compalign_ray.store.records import STUDENT, Cell, PlanRecord
from compalign_ray.store.revision import check_out
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import TEST_TEXTS, Study


def run_study(
    space: Expansion | TaskSet,
    out: str,
    executor: Executor,
    reporter: Reporter = SILENT,
    elapsed: Stopwatch | None = None,
) -> Results | AllTasks:
    """Run whatever the space names and `out` does not hold yet. A budget counts from where `elapsed` does."""
    elapsed = elapsed or stopwatch()
    names = list(filter(None, space.tasks))
    with no_empty_folder_left(out):
        check_out(out)
        check_cache(reporter)
        study = Study(open_files(out, PATIENT))
        with study.files.exclusive(reporter) as check_lease:
            session = Session(study, check_lease, names)
            try:
                check_same_layout(study, out, has_tasks=bool(names))
                return _run(space.tasks, session, executor, reporter, elapsed)
            except Exception as error:
                session.give_up(error)
                raise


def _run(
    given: Mapping[str, Expansion], session: Session, executor: Executor, reporter: Reporter, elapsed: Stopwatch
) -> Results | AllTasks:
    tasks = {}
    for name, expansion in given.items():
        study = session.part(name)
        with in_task(name):
            tasks[name] = settle_folds(with_study_rules(expansion, study), study)
    tasks = with_study_precision(tasks, session, executor, reporter)
    parts, together = parts_of(tasks), _together(list(tasks.values()))
    if budget := together.space.budget:
        turns = len(parts) * (2 if len(tasks) > 1 else 1)  # one to fill a task's cells, and one to tune them
        executor = executor_within(executor, together, (budget - elapsed()) / turns, elapsed)
    if parts == [Part("", 0)]:
        run = _Run(tasks[""], parts[0], Turn(), session, executor, reporter, elapsed)
        _search([run], session, executor, reporter)
        results = session.publish(session.study, run.close(), reporter)
        run.stop_clock()
        return results

    def run_some(spaces: Mapping[Part, Expansion], turn: Turn, shown: PartReporter) -> list[Results]:
        start = elapsed()
        runs = [
            _Run(space, part, turn, session, executor, shown.about(part.task), lambda: elapsed() - start)
            for part, space in spaces.items()
        ]
        _search(runs, session, executor, shown)
        return [run.finish_part() for run in runs]

    named = PartsRun(tasks, session, executor, reporter).run(run_some, elapsed)
    if named:
        return session.publish_tasks(named, reporter)
    pooled = FoldedStudy(session.study.files)
    return session.publish(pooled, pooled.snapshot(), reporter)


def _together(expansions: Sequence[Expansion]) -> Expansion:
    """Return what an executor has to know of several parts: the settings that they share, and all their cells."""
    return replace(expansions[0], cells=[cell for expansion in expansions for cell in expansion.cells])


def _search(runs: "list[_Run]", session: Session, executor: Executor, reporter: Reporter) -> None:
    """Run the trials of one study, or of several parts side by side."""
    unfinished = [run.search for run in runs if run.has_work]
    if not unfinished:
        return
    reporter.started(curves_location(session.study.files.location))
    try:
        with suppress(OutOfTime):
            for search in unfinished:
                search.ledger.plan.seconds_left()
            executor.run(unfinished, _together([run.expansion for run in runs]), reporter)
    except KeyboardInterrupt:
        if not session.revision.results:
            _save_tables_in_haste([search.ledger for search in unfinished])
        raise


class _Run:
    """One study, or one part of it, from its preparation to its last trial."""

    def __init__(
        self,
        expansion: Expansion,
        part: Part,
        turn: Turn,
        session: Session,
        executor: Executor,
        reporter: Reporter,
        elapsed: Stopwatch,
    ) -> None:
        study = session.part(part.task, part.fold)

        def check_lease() -> None:
            session.check_lease()
            if study is not session.study:
                study.files.check_guard()

        self.turn = turn
        self.reporter = reporter
        self.clock = Clock(elapsed, study)
        before = session.last_description(study)
        past = EarlierTrials(expansion, list(session.revision.past(study)))
        self.expansion = past.with_their_inputs()
        prepared = session.prepare(self.expansion, study, part.task, reporter)
        whole = make_plan(expansion, prepared)
        ids = TrialIds(expansion, prepared)
        plan = choose_plan(whole, prepared, past, ids, self.clock, executor.start_seconds, turn)
        _begin(session, part, study, describe(expansion, prepared, before), plan.record, prepared, reporter)
        shown = session.revision.searched(part.task)
        self.shown = {trial.id: cell.name for cell in plan.record.cells for trial in cell.trials if trial.id in shown}
        """The cells of those of its trials that the study's last results have too."""
        with reporter.stage("Reading the store"):
            ledger = Ledger(study, plan, pooled=expansion.space.asha.scope == "study", check_lease=check_lease)
        session.ledgers.append(ledger)
        self.search = Search(ledger, prepared)
        self.has_work = not ledger.exhausted

    def close(self) -> Snapshot:
        ledger = self.search.ledger
        ledger.check_lease()
        ledger.plan.close(ledger.snapshot)
        self._check_budget(ledger.plan.record)
        self._add_derived_cells()
        return ledger.snapshot

    def finish_part(self) -> Results:
        snapshot = self.close()
        with self.reporter.stage("Writing the report"):
            results = write_results(self.search.ledger.study, snapshot)
        self.stop_clock()
        return results

    def stop_clock(self) -> None:
        if self.expansion.space.budget and self.has_work:
            self.clock.save(final=True)

    def _add_derived_cells(self) -> None:
        """Add the ensemble and the student, and note what a reader should know of the search."""
        ledger, prepared, space = self.search.ledger, self.search.prepared, self.expansion.space
        ledger.snapshot = replace(ledger.snapshot, plan=ledger.plan.record)
        notes = []
        if space.confirm.ensemble and (mixing := space.task.kind.mixing):
            if ensemble := add_ensemble(ledger, prepared, mixing):
                _add_cell(ledger, ensemble)
                if len(members := ensemble.trials[0].members) == 1:
                    notes.append(f"The ensemble is {min(members)} alone, since no other cell improved it on dev.")
            else:
                notes.append("There is no ensemble, since fewer than two cells are confirmed.")
        if space.confirm.student and self.turn.tunes:
            notes += self._add_student()
        record = ledger.snapshot.plan
        ledger.adopt(replace(record, notes=[*record.notes, *search_advice(ledger.snapshot), *notes]))
        ledger.write_index()

    def _add_student(self) -> list[str]:
        """Return the notes for the user."""
        ledger, space = self.search.ledger, self.expansion.space
        teacher = Teacher.of(ledger.study, ledger.snapshot)
        if teacher is None:
            return ["There is no student, since no confirmed cell could teach it."]
        time = StudentTime(self.clock, space.budget, len(ledger.snapshot.trials()))
        search = StudentSearch(ledger, space, self.search.prepared, teacher, time, self.reporter)
        try:
            # Under a budget, a plan is fixed only if an earlier run has spent that budget.
            student = search.run(may_extend=not (space.budget and ledger.plan.is_fixed))
        except TeacherFailed as error:
            return [f"There is no student, since its teacher, {teacher.cell}, failed on the student's texts: {error}"]
        finally:
            self.has_work |= search.has_worked
        if student:
            _add_cell(ledger, student)
        else:
            record = ledger.snapshot.plan
            ledger.snapshot = replace(ledger.snapshot, plan=replace(record, left_out=record.left_out | {STUDENT: None}))
        return search.notes(student)

    def _check_budget(self, record: PlanRecord) -> None:
        """Refuse a budget that has left the study with no cell, or without trials that its results had."""
        kept = {trial.id for cell in record.cells for trial in cell.trials}
        lost = [name for trial_id, name in self.shown.items() if trial_id not in kept]
        if record.cells and not lost:
            return
        priced = {name: seconds for name, seconds in record.left_out.items() if seconds}
        name = lost[0] if lost else min(priced, key=priced.__getitem__, default=next(iter(record.left_out)))
        now = self.clock.now()
        raise BudgetTooSmall(name, max(now, record.budget or 0) + priced.get(name, now), again=bool(lost))


def _add_cell(ledger: Ledger, cell: Cell) -> None:
    """Add a cell to the ledger's snapshot. The stored plan gets it only when the run closes."""
    record = ledger.snapshot.plan
    record = replace(record, cells=[*record.cells, cell], grid=list(dict.fromkeys([*record.grid, "model"])))
    ledger.snapshot = replace(ledger.snapshot, plan=record)


def _begin(
    session: Session,
    part: Part,
    study: Study,
    description: dict[str, Any],
    record: PlanRecord,
    prepared: Prepared,
    reporter: Reporter,
) -> None:
    """Write what this run is about into the study, and tell the user what differs from the last run."""
    before = session.last_description(study)
    revision = session.revision
    is_first_turn = all(ledger.study.files.location != study.files.location for ledger in session.ledgers)
    results = revision.results.get(part.task) if part.fold <= 1 and is_first_turn else None
    revision.begin()
    for note in record.notes:
        reporter.note(note)
    causes = causes_of_change(before, description, study.last_plan(), record) if before else []
    if results and not causes and leaves_the_tables(results.folds[0], record):
        causes = ["Some finished trials do not belong to this space, and leave the tables."]
    if causes and (kept := revision.earlier_results):
        causes[-1] += f" The earlier results stay in {kept}, which `report` and `export` read as a study."
    for cause in causes:
        reporter.note(cause)
    study.files.write(TEST_TEXTS, prepared.test_texts())
    study.begin(description, record, uuid4().hex)


def _save_tables_in_haste(ledgers: list[Ledger]) -> None:
    """Write the tables after Ctrl-C. An S3 that does not answer must not hold the user up."""

    def save() -> None:
        with suppress(CompalignError):
            for ledger in ledgers:
                ledger.check_lease()
                write_results(ledger.study, ledger.snapshot, page=False)

    saver = threading.Thread(target=save, daemon=True)
    saver.start()
    saver.join(timeout=3)
