"""How busy 8, 64 and 512 workers would be: a simulation from the costs of real runs on a local Ray.

One driver takes every worker's reports in turn. A worker commits an epoch while it trains the next, and waits for the
store and the driver only at a rung and between trials. That is what is simulated, with the product's own rungs and one
trial in each worker. What Ray itself spends on hundreds of actors is not measured, and is left out.
"""

import heapq
import itertools
import tempfile
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import show
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.driver import run_study
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray import executor
from compalign_ray.search.on_ray.runtime import ray_session
from compalign_ray.search.rungs import Rungs
from compalign_ray.space.loading import load_space
from compalign_ray.store.disk import DiskFiles

WORKERS = (8, 64, 512)
EPOCH_SECONDS = (2, 60)
"""About those of `benchmarks.study`, and of one of the thesis's models on all of IMDB."""
REQUEST_SECONDS = {"a shared disk": 0.0, "S3": 0.025}
"""What one request adds. That of S3 is assumed, since no real bucket has been timed."""
CELLS, TRIALS, SEEDS, EPOCHS, RUNGS, FACTOR = 100, 40, 3, 9, (1, 3), 3
MEASURED_TRIALS = 80
TINY = (
    "task.limit={train: 32, dev: 16, test: 16}",
    "grid={model: [sum-of-words], views: [A]}",
    "confirm.seeds=0",
    f"samples={MEASURED_TRIALS}",
)


REQUESTS = ("read", "write", "create", "delete", "names")


@dataclass(frozen=True)
class Costs:
    """Each is a pair: the cost of every epoch, and of every trial."""

    driver_seconds: tuple[float, float]
    driver_requests: tuple[float, float]
    worker_requests: tuple[float, float]
    start_seconds: float
    """From Tune's first step to the first result."""


class _Meter:
    """Counts what the driver's thread spends inside Tune's loop, from the first result on."""

    def __init__(self) -> None:
        self.spent: Counter[str] = Counter()
        self.first_step = self.first_result = 0.0
        self.stepping = False

    def timed(self, step):
        def wrapper(controller):
            self.first_step = self.first_step or time.monotonic()
            if not self.first_result and any(trial.run_metadata.last_result for trial in controller.get_trials()):
                self.first_result = time.monotonic()
            self.stepping = bool(self.first_result)
            start = time.thread_time()
            step(controller)
            self.spent["seconds"] += self.stepping * (time.thread_time() - start)
            self.stepping = False

        return wrapper

    def counted(self, request):
        def wrapper(*arguments):
            self.spent["requests"] += self.stepping and threading.current_thread() is threading.main_thread()
            return request(*arguments)

        return wrapper


def _run_metered(space, out: str, meter: _Meter) -> None:
    @contextmanager
    def metered(*arguments):
        with ray_session(*arguments) as scratch, ExitStack() as patches:
            from ray.tune.execution.tune_controller import TuneController  # once Ray's switches are set

            patches.enter_context(patch.object(TuneController, "step", meter.timed(TuneController.step)))
            for name in REQUESTS:
                patches.enter_context(patch.object(DiskFiles, name, meter.counted(getattr(DiskFiles, name))))
            yield scratch

    with patch.object(executor, "ray_session", metered):
        run_study(space, out, executor.OnRay())


def _count_worker_requests(space, out: str, meter: _Meter) -> None:
    """Run the study in this process, where the requests of a pack's turns can be counted."""
    take_turn = Attempt.take_turn

    def counted_turn(attempt):
        meter.stepping = True
        try:
            return take_turn(attempt)
        finally:
            meter.stepping = False

    with ExitStack() as patches:
        patches.enter_context(patch.object(Attempt, "take_turn", counted_turn))
        for name in REQUESTS:
            patches.enter_context(patch.object(DiskFiles, name, meter.counted(getattr(DiskFiles, name))))
        run_study(space, out, InProcess())


def measure() -> Costs:
    """Run the same trials for one epoch and for six. The difference is the cost of five epochs."""
    drivers, workers = [_Meter(), _Meter()], [_Meter(), _Meter()]
    for epochs, driver, worker in zip((1, 6), drivers, workers, strict=True):
        space = load_space("demo", [*TINY, f"asha={{max_epochs: {epochs}, grace_epochs: {epochs}}}"])
        with tempfile.TemporaryDirectory() as out:
            _run_metered(space, f"{out}/ray", driver)
            _count_worker_requests(space, f"{out}/here", worker)

    def split(meters: list[_Meter], name: str) -> tuple[float, float]:
        one, six = (meter.spent[name] / MEASURED_TRIALS for meter in meters)
        return (six - one) / 5, one - (six - one) / 5

    start = median(meter.first_result - meter.first_step for meter in drivers)
    return Costs(split(drivers, "seconds"), split(drivers, "requests"), split(workers, "requests"), start)


@dataclass
class _Trial:
    cell: int
    quality: float | None
    """None for a confirmation, which no rung stops."""
    epochs: int = 0
    pruned: bool = False


def simulate(workers: int, epoch_seconds: float, costs: Costs, latency: float) -> list[float]:
    """Return the study's seconds, and the shares of them in which the workers and the driver are busy."""
    report_cost, trial_cost = np.add(costs.driver_seconds, np.multiply(latency, costs.driver_requests))
    commit_wait, start_wait = np.multiply(latency, costs.worker_requests)
    rng = np.random.default_rng(0)
    queue = deque(_Trial(int(cell), rng.normal()) for cell in rng.permutation(np.repeat(range(CELLS), TRIALS)))
    queued = Counter((trial.cell, 0) for trial in queue)
    unfinished = Counter(trial.cell for trial in queue)
    rungs = Rungs(RUNGS, FACTOR)
    reports: list[tuple[float, int, _Trial]] = []
    order = itertools.count()
    now, driving, working = costs.start_seconds, 0.0, 0.0

    def train(trial: _Trial, start: float) -> None:
        nonlocal working
        seconds = epoch_seconds * rng.lognormal(0, 0.2)
        working += seconds
        heapq.heappush(reports, (start + seconds + commit_wait, next(order), trial))

    def prune(trial: _Trial, start: float) -> None:
        """Recording that takes its worker about as long as a commit."""
        trial.pruned = True
        heapq.heappush(reports, (start + commit_wait, next(order), trial))

    while queue or reports:
        while queue and len(reports) < workers:
            trial = queue.popleft()
            queued[trial.cell, trial.epochs] -= trial.quality is not None
            now += trial_cost
            driving += trial_cost
            has_lost = trial.epochs and not rungs.passes(str(trial.cell), trial.epochs, (trial.quality, 0))
            # A trial that goes on first reads its records and its checkpoint.
            (prune if has_lost else train)(trial, now + start_wait + latency * trial.epochs)
        sent, _, trial = heapq.heappop(reports)
        now = max(now, sent) + report_cost
        driving += report_cost
        trial.epochs += not trial.pruned
        if trial.pruned or trial.epochs == EPOCHS:
            unfinished[trial.cell] -= 1
            if not unfinished[trial.cell]:
                queue.extend(_Trial(trial.cell, None) for _ in range(SEEDS))
        elif trial.quality is None or trial.epochs not in RUNGS:
            train(trial, sent - commit_wait)
        elif not rungs.record(str(trial.cell), trial.epochs, (trial.quality, 0)):
            prune(trial, now)
        elif any(queued[trial.cell, done] for done in range(trial.epochs + 1)):
            queue.append(trial)
            queued[trial.cell, trial.epochs] += 1
        else:
            train(trial, now)
    return [now, working / (now * workers), driving / now]


def main() -> None:
    costs = measure()
    rows = [
        ["The driver's CPU time", *(f"{1000 * seconds:.1f} ms" for seconds in costs.driver_seconds)],
        ["The driver's requests", *(f"{count:.1f}" for count in costs.driver_requests)],
        ["The worker's requests", *(f"{count:.1f}" for count in costs.worker_requests)],
    ]
    show(f"Costs. A worker starts in {costs.start_seconds:.1f} s", ["", "An epoch", "A trial"], rows)
    rows = []
    for (store, latency), epoch in itertools.product(REQUEST_SECONDS.items(), EPOCH_SECONDS):
        runs = [simulate(workers, epoch, costs, latency) for workers in WORKERS]
        rows.append([store, f"{epoch} s", *(f"{busy:.0%} ({driver:.0%})" for _, busy, driver in runs)])
    header = ["Store", "Epoch", *(f"{workers} workers" for workers in WORKERS)]
    show(f"Busy workers (and driver) in {CELLS} cells of {TRIALS} trials", header, rows)
