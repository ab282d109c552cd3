"""A study's overheads: a store of 10,000 generated records, and 100 against 1,000 real, tiny trials.

Set BENCH_S3 to an empty s3:// prefix to measure the store there too.
"""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import cli, show, watch
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import describe, make_plan
from compalign_ray.progress import SILENT
from compalign_ray.search.ledger import INDEX_EVERY
from compalign_ray.space.loading import load_space
from compalign_ray.store.location import open_files
from compalign_ray.store.records import EpochRecord, History
from compalign_ray.store.study import Study

TINY = [
    "task.limit={train: 16, dev: 16, test: 16}",
    "fixed={hidden: 16}",
    "grid={model: [lstm-classify], views: [A, B, C, A+B]}",
    "confirm.seeds=0",
]


def generated_history(number: int) -> History:
    """Two thirds are pruned after one epoch, and two thirds of the rest after three."""
    epochs = 9 if number % 9 == 0 else 3 if number % 3 == 0 else 1
    measures = {"loss/classifier": 0.123456789}
    records = [
        EpochRecord(n, measures, number / 1e5, 0.5, False, n, "gone", "0" * 64, 1.0, 1.0, time.time(), "generated")
        for n in range(1, epochs + 1)
    ]
    return History(records, pruned=epochs < 9)


def large_store(out: str) -> list[str]:
    """As a killed driver leaves it at worst: the last trials have ended, but are not in the index."""
    changes = [*TINY, "samples=2500", "asha={max_epochs: 9}"]
    expansion, study = load_space("demo", changes), Study(open_files(out))
    prepared = prepare(expansion, SILENT)
    plan = make_plan(expansion, prepared)
    trials = [trial for cell in plan.cells for trial in cell.trials]
    histories = {trial.id: generated_history(number) for number, trial in enumerate(trials)}
    indexed = dict(list(histories.items())[: 1 - INDEX_EVERY])
    study.begin(describe(expansion, prepared), plan, "generated")
    study.write_index(indexed)

    def store(trial) -> None:
        history, files = histories[trial.id], study.trial(trial)
        # The folders of indexed trials are listed and never opened, so one record is enough for them.
        for record in history.epochs[: 1 if trial.id in indexed else None]:
            files.commit_epoch(record, None)
        if history.pruned and trial.id not in indexed:
            files.prune(len(history.epochs))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store, trials))
    status = watch(cli("status", out)).seconds
    return [f"{status:.1f} s", f"{seconds_to_resume(out, [*changes, 'samples=2501']):.1f} s"]


def seconds_to_resume(out: str, changes: list[str]) -> float:
    """From the command's start, imports included, until it knows what is left and would start Ray."""
    start = time.perf_counter()
    with subprocess.Popen(cli("run", "demo", "--out", out, changes=changes), stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("To watch"))
        took = time.perf_counter() - start
        run.terminate()
        run.stderr.read()
    return took


def pace(out: str, count: int) -> str:
    watch(cli("run", "demo", "--out", out, changes=[*TINY, f"samples={count // 4}", "asha={max_epochs: 1}"]))
    snapshot = Study(open_files(out)).snapshot()
    ends = sorted(snapshot.history(trial).epochs[0].finished_at for trial in snapshot.trials())[10:]
    return f"{(ends[-1] - ends[0]) / (len(ends) - 1) * 1000:.0f} ms"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stores = {"Disk": f"{folder}/store", "S3": os.environ.get("BENCH_S3")}
        rows = [[name, *large_store(out)] for name, out in stores.items() if out]
        show("A store of 10,000 trials", ["", "`status`", "The start of a resume"], rows)
        rows = [[f"{count:,}", pace(f"{folder}/{count}", count)] for count in (100, 1000)]
        show("Real trials of one tiny epoch", ["Trials", "Wall time a trial, after the first ten"], rows)
