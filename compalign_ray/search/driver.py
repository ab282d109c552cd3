"""Run a study from its space to its tables."""

import threading
from contextlib import suppress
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
from compalign_ray.search.executor import Executor
from compalign_ray.search.folds import folds_to_run, run_folds, settle_folds
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.plans import BudgetTooSmall, choose_plan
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
    expansion = settle_folds(expansion, study)
    if not folds_to_run(expansion):
        return _run_single(expansion, study, executor, reporter, elapsed)

    def run_fold(fold: Expansion, location: str, shown: Reporter) -> Results:
        start = elapsed()
        return _run_single(fold, Study(open_files(location, PATIENT)), executor, shown, lambda: elapsed() - start)

    return run_folds(expansion, study, run_fold, reporter, elapsed)


def _run_single(
    expansion: Expansion, study: Study, executor: Executor, reporter: Reporter, elapsed: Stopwatch
) -> Results:
    space = expansion.space
    clock = Clock(elapsed, study)
    prepared = prepare(expansion, reporter, KeptVectors(study.files), study.description())
    with study.files.exclusive(reporter) as check_lease:
        before = study.description()
        whole = make_plan(expansion, prepared, before)
        ids = TrialIds(expansion, prepared, before)
        plan = choose_plan(expansion, prepared, whole, ids, clock, executor.start_seconds)
        _begin(study, describe(expansion, prepared, before), plan.record, prepared, reporter)
        with reporter.stage("Reading the store"):
            ledger = Ledger(study, plan, pooled=space.asha.scope == "study", check_lease=check_lease)
        has_work = not ledger.exhausted
        if has_work:
            reporter.started(study.files.location)
            try:
                with suppress(OutOfTime):
                    plan.seconds_left()
                    executor.run(ledger, expansion, prepared, reporter)
            except KeyboardInterrupt:
                _save_tables_in_haste(ledger)
                raise
        check_lease()
        _close(ledger, expansion, prepared, clock)
        with reporter.stage("Writing the report"):
            results = write_results(study, ledger.snapshot)
        if space.budget and has_work:
            clock.save(final=True)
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


def _save_tables_in_haste(ledger: Ledger) -> None:
    """Write the tables after Ctrl-C. An S3 that does not answer must not hold the user up."""

    def save() -> None:
        with suppress(CompalignError):
            ledger.check_lease()
            write_results(ledger.study, ledger.snapshot, page=False)

    saver = threading.Thread(target=save, daemon=True)
    saver.start()
    saver.join(timeout=3)
