"""Run a study from its space to its tables."""

import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inputs.cache import check_cache
from compalign_ray.preparation.own_models import edited_models
from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.preparation.trial_ids import TrialIds, changed_inputs, describe, make_plan
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.results import Results, write_results
from compalign_ray.report.search_advice import search_advice
from compalign_ray.search.clock import Clock, OutOfTime, Stopwatch, stopwatch
from compalign_ray.search.ensemble import add_ensemble
from compalign_ray.search.executor import Executor, Search
from compalign_ray.search.folds import folds_to_run, run_folds, settle_folds
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.plans import BudgetTooSmall, choose_plan
from compalign_ray.search.study_rules import with_study_rules
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.records import PlanRecord
from compalign_ray.store.study import PAGE, TEST_TEXTS, Study
from compalign_ray.store.vectors import KeptVectors


def run_study(
    expansion: Expansion, out: str, executor: Executor, reporter: Reporter = SILENT, elapsed: Stopwatch | None = None
) -> Results:
    """Run whatever the space names and `out` does not hold yet. A budget counts from where `elapsed` does."""
    elapsed = elapsed or stopwatch()
    _check_out(out)
    check_cache(reporter)
    study = Study(open_files(out, PATIENT))
    expansion = settle_folds(with_study_rules(expansion, study), study)
    if not folds_to_run(expansion):
        return _run_together([(expansion, study)], executor, reporter, elapsed)[0]

    def run_some(folds: list[tuple[Expansion, Study]], shown: Reporter) -> list[Results]:
        start = elapsed()
        return _run_together(folds, executor, shown, lambda: elapsed() - start)

    return run_folds(expansion, study, run_some, executor.searches_at_once, reporter, elapsed)


def _run_together(
    studies: list[tuple[Expansion, Study]], executor: Executor, reporter: Reporter, elapsed: Stopwatch
) -> list[Results]:
    """Run one study, or several folds side by side. Each comes with its space."""
    with ExitStack() as leases:
        runs = [_Run(expansion, study, executor, reporter, elapsed, leases) for expansion, study in studies]
        if unfinished := [run.search for run in runs if run.has_work]:
            for search in unfinished:
                reporter.started(search.ledger.study.files.location)
            try:
                with suppress(OutOfTime):
                    for search in unfinished:
                        search.ledger.plan.seconds_left()
                    executor.run(unfinished, runs[0].expansion, reporter)
            except KeyboardInterrupt:
                _save_tables_in_haste([search.ledger for search in unfinished])
                raise
        return [run.finish() for run in runs]


class _Run:
    """One study, from its preparation to its report. It holds the study's lease until `leases` is closed."""

    def __init__(
        self,
        expansion: Expansion,
        study: Study,
        executor: Executor,
        reporter: Reporter,
        elapsed: Stopwatch,
        leases: ExitStack,
    ) -> None:
        self.expansion = expansion
        self.reporter = reporter
        self.clock = Clock(elapsed, study)
        prepared = prepare(expansion, reporter, KeptVectors(study.files), study.description())
        check_lease = leases.enter_context(study.files.exclusive(reporter))
        before = study.description()
        whole = make_plan(expansion, prepared, before)
        ids = TrialIds(expansion, prepared, before)
        plan = choose_plan(expansion, prepared, whole, ids, self.clock, executor.start_seconds)
        _begin(study, describe(expansion, prepared, before), plan.record, prepared, reporter)
        with reporter.stage("Reading the store"):
            ledger = Ledger(study, plan, pooled=expansion.space.asha.scope == "study", check_lease=check_lease)
        self.search = Search(ledger, prepared)
        self.has_work = not ledger.exhausted

    def finish(self) -> Results:
        ledger = self.search.ledger
        ledger.check_lease()
        _close(ledger, self.expansion, self.search.prepared, self.clock)
        with self.reporter.stage("Writing the report"):
            results = write_results(ledger.study, ledger.snapshot)
        if self.expansion.space.budget and self.has_work:
            self.clock.save(final=True)
        return results


def _close(ledger: Ledger, expansion: Expansion, prepared: Prepared, clock: Clock) -> None:
    """Settle which trials count, add the ensemble, and note what a reader should know of the search."""
    plan = ledger.plan
    plan.close(ledger.snapshot)
    record = plan.record
    if not record.cells:
        priced = {name: seconds for name, seconds in record.left_out.items() if seconds}
        cheapest = min(priced, key=priced.__getitem__, default=next(iter(record.left_out)))
        raise BudgetTooSmall(cheapest, max(clock.now(), record.budget or 0) + priced.get(cheapest, clock.now()))
    ledger.snapshot = replace(ledger.snapshot, plan=record)
    mixing = expansion.space.task.kind.mixing
    notes = search_advice(ledger.snapshot)
    if expansion.space.confirm.ensemble and mixing:
        if ensemble := add_ensemble(ledger, prepared, mixing):
            record = replace(record, cells=[*record.cells, ensemble], grid=list(dict.fromkeys([*record.grid, "model"])))
            if len(members := ensemble.trials[0].members) == 1:
                notes.append(f"The ensemble is {min(members)} alone, since no other cell improved it on dev.")
        else:
            notes.append("There is no ensemble, since fewer than two cells are confirmed.")
    ledger.adopt(replace(record, notes=[*record.notes, *notes]))
    ledger.write_index()


def _begin(
    study: Study, description: dict[str, Any], record: PlanRecord, prepared: Prepared, reporter: Reporter
) -> None:
    """Write what this run is about into the study, and tell the user what differs from the last run."""
    before = study.description()
    for note in record.notes:
        reporter.note(note)
    if before and (changed := changed_inputs(before, description)):
        reporter.note(
            f"The content of {', '.join(changed)} has changed since the last run. Trials that saw the old "
            "content stay in the store but leave the tables, and are run again."
        )
    if before and (edited := edited_models(before, description)):
        reporter.note(
            f"The code of {', '.join(edited)} has changed since the last run. Trials of the old code stay in the "
            "store but leave the tables, and are run again."
        )
    if before:
        _note_other_views(study, record, reporter)
    if record.seeds:
        study.files.write(TEST_TEXTS, prepared.test_texts())
    study.begin(description, record, uuid4().hex)


def _note_other_views(study: Study, record: PlanRecord, reporter: Reporter) -> None:
    """A cell that names no views reads all that suit it, so a new embedding changes what it is."""
    try:
        earlier = {cell.name: cell.views for cell in study.plan().cells}
    except CompalignError:  # this run writes the plan again
        return
    if changed := [cell for cell in record.cells if earlier.get(cell.name, cell.views) != cell.views]:
        cell = changed[0]
        reporter.note(
            f"{len(changed)} of the cells now read other views, and are run again: {cell.name} has {cell.views} in "
            f"place of {earlier[cell.name]}. To compare the two, list both in grid.views."
        )


def _check_out(out: str) -> None:
    files = open_files(out)
    files.check_writable()
    names = set(files.names(""))
    # A run overwrites these, so they must be a study's own.
    if not names & {"study.json", "trials", TEST_TEXTS} and (foreign := names & {"plan.json", "index.json", PAGE}):
        raise InputError(f"{files.location} holds {min(foreign)} but no study. Choose another --out.")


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
