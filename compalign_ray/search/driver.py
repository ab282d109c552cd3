"""Run a study from its space to its tables."""

import sys
import sysconfig
import threading
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inputs.cache import check_cache
from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.preparation.trial_ids import changed_inputs, describe, make_plan
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.results import Results, write_results
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.on_ray.runtime import check_address, ray_session
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.records import PlanRecord
from compalign_ray.store.study import PAGE, TEST_TEXTS, Study
from compalign_ray.store.vectors import KeptVectors


def run_study(expansion: Expansion, out: str, address: str | None = None, reporter: Reporter = SILENT) -> Results:
    """Run whatever the space names and `out` does not hold yet."""
    check_address(address)
    _check_out(out)
    check_cache(reporter)
    prepared = prepare(expansion, reporter, KeptVectors(open_files(out, PATIENT)))
    plan, description = make_plan(expansion, prepared), describe(expansion, prepared)
    for note in plan.notes:
        reporter.note(note)

    study, token = Study(open_files(out, PATIENT)), uuid4().hex
    with study.files.exclusive(reporter) as check_lease:
        before = study.description()
        if before and (changed := changed_inputs(before, description)):
            reporter.note(
                f"The content of {', '.join(changed)} has changed since the last run. Trials that saw the old "
                "content stay in the store but leave the tables, and are run again."
            )
        if plan.seeds:
            study.files.write(TEST_TEXTS, prepared.test_texts())
        study.begin(description, plan, token)
        with reporter.stage("Reading the store"):
            ledger = Ledger(study, plan, pooled=expansion.space.asha.scope == "study", check_lease=check_lease)
        if not ledger.exhausted:
            reporter.started(study.files.location)
            try:
                _search(ledger, prepared, expansion, address, token, reporter)
            except KeyboardInterrupt:
                _save_tables_in_haste(ledger)
                raise
        check_lease()
        ledger.write_index()
        with reporter.stage("Writing the report"):
            return write_results(study, ledger.snapshot)


def _check_out(out: str) -> None:
    files = open_files(out)
    files.check_writable()
    names = set(files.names(""))
    # A run overwrites these, so they must be a study's own.
    if not names & {"study.json", "trials", TEST_TEXTS} and (foreign := names & {"plan.json", "index.json", PAGE}):
        raise InputError(f"{files.location} holds {min(foreign)} but no study. Choose another --out.")


def _search(
    ledger: Ledger,
    prepared: Prepared,
    expansion: Expansion,
    address: str | None,
    token: str,
    reporter: Reporter,
) -> None:
    reporter.trials("joining the cluster" if address else "starting Ray", 0, None)
    with ray_session(address, prepared.shared_bytes(), _own_modules(ledger.plan)) as scratch:
        from compalign_ray.search.on_ray.tuning import run_trials

        run_trials(ledger, prepared, expansion.space.resources, token, scratch, reporter, local=not address)


def _own_modules(plan: PlanRecord) -> list[str]:
    """The files or packages of a user's own models. One that is installed must be installed on every node."""
    models = {trial.params["model"] for cell in plan.cells for trial in cell.trials}
    roots = (sys.modules[model.partition(":")[0].partition(".")[0]] for model in models if ":" in model)
    paths = {next(iter(getattr(root, "__path__", [])), str(root.__file__)) for root in roots}
    return sorted(path for path in paths if not Path(path).is_relative_to(sysconfig.get_path("purelib")))


def _save_tables_in_haste(ledger: Ledger) -> None:
    """After Ctrl-C. An S3 that does not answer must not hold the user up."""

    def save() -> None:
        with suppress(CompalignError):
            ledger.check_lease()
            write_results(ledger.study, ledger.snapshot, page=False)

    saver = threading.Thread(target=save, daemon=True)
    saver.start()
    saver.join(timeout=3)
