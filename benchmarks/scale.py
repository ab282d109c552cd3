"""How many reports the driver answers, and how busy 512 workers would be. It needs `minio` on PATH.

Both real runs have a local Ray, and MinIO with 30 ms added to each request. Their trials only sleep.
"""

import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean, median
from typing import TYPE_CHECKING
from unittest.mock import patch

from benchmarks.distant_s3 import distant_s3
from benchmarks.measuring import seconds, show
from benchmarks.sleeping import PROCESS_SECONDS, Epochs, MemoryFiles, SleepingStudy, sleeping_context, slept
from compalign_ray.cores import usable_cores
from compalign_ray.progress import SILENT
from compalign_ray.search.executor import Search
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.on_ray import executor
from compalign_ray.search.on_ray.runtime import ray_session
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.study import Study

if TYPE_CHECKING:  # it imports Ray, which has to wait until its switches are set
    from benchmarks.simulation import Costs

DELAY = 0.03
CELLS = 100
REAL_WORKERS = 8
BRIEF = Epochs(0.002)
SHORT = Epochs(2)
SIMULATED = ((SHORT, 64), (SHORT, 512), (Epochs(60), 512), (Epochs(60, spread=4), 512))
"""Epochs about as long as those of `benchmarks.study` and of the thesis's models on all of IMDB, and the workers."""


@dataclass(frozen=True)
class SharedSleepers:
    """Takes the place of a `SharedSearch`."""

    out: str | None
    """Without one, each worker writes into its own memory."""
    token: str
    epochs: Epochs

    def context(self, _: object):
        return sleeping_context(cache(self._join), self.epochs, time.sleep)

    def _join(self) -> Study:
        if self.out is None:
            return Study(MemoryFiles())
        study = Study(open_files(self.out, PATIENT))
        study.join(self.token)
        return study


@dataclass
class Meter:
    """Watches the driver from the moment at which every worker has started. It gives none a trial before that."""

    marks: list[tuple[float, float]] = field(default_factory=list)
    """The wall time and the driver's CPU time at each message."""
    calls: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The CPU time that each of some functions took for one worker, by their names."""

    @property
    def seconds(self) -> float:
        return self.marks[-1][0] - self.marks[0][0]

    @property
    def cpu_seconds(self) -> float:
        return self.marks[-1][1] - self.marks[0][1]

    def watching(self, answer):
        def watched(fleet, number, status):
            if not self.marks and fleet.starting:
                return answer(fleet, number, replace(status, capacity=0))
            orders = answer(fleet, number, status)
            self.marks.append((time.perf_counter(), time.process_time()))
            return orders

        return watched

    def timing(self, call):
        def timed(*arguments, **keywords):
            start = time.thread_time()
            result = call(*arguments, **keywords)
            workers = result if call.__name__ == "_try_start_actors" else 1  # it says how many it has started
            if workers:
                self.calls[call.__name__].append((time.thread_time() - start) / workers)
            return result

        return timed


def run_on_ray(study: SleepingStudy, out: str, epochs: Epochs, *, writing: bool) -> tuple[Ledger, Meter]:
    meter = Meter()

    @contextmanager
    def metered(*arguments):
        with ray_session(*arguments) as scratch, ExitStack() as patches:
            # Ray's switches are set by now.
            from ray.air.execution._internal.actor_manager import RayActorManager
            from ray.tune.execution.tune_controller import TuneController

            from compalign_ray.search.on_ray.fleet import Fleet
            from compalign_ray.search.on_ray.shared import SharedSearch
            from compalign_ray.search.on_ray.switchboard import Switchboard

            shared = SharedSleepers(out if writing else None, ledger.study.token, epochs)
            patches.enter_context(patch.object(SharedSearch, "of", lambda *_: shared))
            patches.enter_context(patch.object(Fleet, "answer", meter.watching(Fleet.answer)))
            for owner, name in (
                (TuneController, "add_trial"),
                (TuneController, "_schedule_trial_actor"),
                (RayActorManager, "_try_start_actors"),
                (Switchboard, "_answer"),
            ):
                patches.enter_context(patch.object(owner, name, meter.timing(getattr(owner, name))))
            yield scratch

    files = open_files(out, PATIENT)
    with files.exclusive(SILENT) as check_lease, patch.object(executor, "ray_session", metered):
        ledger = study.ledger(files, check_lease)
        executor.OnRay().run([Search(ledger, study.prepared)], study.expansion, SILENT)
    if failures := ledger.snapshot.failures():
        raise RuntimeError(next(iter(failures)))
    return ledger, meter


def measure(bucket: str) -> "tuple[Costs, list[list[object]]]":
    """Answer a whole study's reports as fast as they come. Return the simulation's costs, and a table's rows."""
    from benchmarks.simulation import Costs

    files = open_files(bucket)
    request = median(seconds(lambda: files.write("probe", b"")) for _ in range(21))
    study = SleepingStudy.of(CELLS, f"resources.cpu={usable_cores() / REAL_WORKERS}")
    ledger, meter = run_on_ray(study, f"{bucket}/fast", BRIEF, writing=False)
    records = [record for history in ledger.snapshot.histories.values() for record in history.epochs]
    answering = fmean(meter.calls.pop("_answer"))
    costs = Costs(
        request,
        message=meter.cpu_seconds / len(meter.marks),
        launch=sum(map(median, meter.calls.values())),
        start=min(record.measures[PROCESS_SECONDS] for record in records),
    )
    rate = len(records) / meter.seconds
    return costs, [
        ["Epoch reports a second (must 256, aim 1,000)", f"{rate:,.0f}" + ("" if rate >= 256 else " (below)")],
        ["The driver's CPU time for an epoch report", f"{1000 * meter.cpu_seconds / len(records):.2f} ms"],
        ["The same for a worker's message", f"{1000 * costs.message:.2f} ms"],
        ["The part of that which goes to answering it", f"{1000 * answering:.2f} ms"],
        ["The driver's CPU time to launch a worker", f"{1000 * costs.launch:.0f} ms"],
        ["A worker's CPU time to start", f"{costs.start:.1f} s"],
        ["A request", f"{1000 * request:.0f} ms"],
    ]


def compare(bucket: str, costs: "Costs") -> list[list[object]]:
    """Run a small study whose workers make all their writes, and simulate the same one."""
    from benchmarks.simulation import Simulation

    study = SleepingStudy.of(2, f"resources.cpu={usable_cores() / REAL_WORKERS}")
    ledger, meter = run_on_ray(study, f"{bucket}/writing", SHORT, writing=True)
    usage = Simulation(study, REAL_WORKERS, SHORT, replace(costs, launch=0, start=0)).run()
    runs = {"Real": (meter.seconds, sum(slept(ledger))), "Simulated": (usage.seconds, usage.busy)}
    return [[name, f"{span:.0f}", f"{busy / span / REAL_WORKERS:.0%}"] for name, (span, busy) in runs.items()]


def simulate(costs: "Costs") -> list[list[object]]:
    from benchmarks.simulation import Simulation

    study, rows = SleepingStudy.of(CELLS), []
    for epochs, workers in SIMULATED:
        usage = Simulation(study, workers, epochs, costs).run()
        spans = (workers * usage.seconds, usage.held, usage.held - usage.starting)
        name = f"{epochs.seconds} s" + (", unequal cells" if epochs.spread > 1 else "")
        rows.append([name, workers, f"{usage.seconds:,.0f}", *(f"{usage.busy / span:.0%}" for span in spans)])
    return rows


def main() -> None:
    with distant_s3(DELAY) as bucket:
        costs, rows = measure(bucket)
        show(f"The driver, with {REAL_WORKERS} workers that write to memory", ["", "Measured"], rows)
        show(f"{REAL_WORKERS} started workers that write to S3", ["", "Seconds", "Busy"], compare(bucket, costs))
    header = ["An epoch", "Workers", "Seconds", "Of all workers", "Of those held", "Of those held, once started"]
    show(f"The share of time in epochs, in {CELLS} simulated cells", header, simulate(costs))
