"""Hand the ledgers' trials to Ray Tune, and Tune's results back to the ledgers."""

import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.execution import class_cache
from ray.tune.schedulers import FIFOScheduler

from compalign_ray.cores import environment
from compalign_ray.errors import CompalignError
from compalign_ray.preparation.encoding import Encodings
from compalign_ray.progress import Reporter
from compalign_ray.search.executor import Search
from compalign_ray.search.ledger import Ledger, show_all
from compalign_ray.search.on_ray.encoding import Shipment, run_jobs
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.resources import MAX_WAITING, Request, launcher_config, live_places, request_for
from compalign_ray.search.on_ray.worker import Job, Put, Shared, SharedVariant, Worker, put_once
from compalign_ray.search.steps import OUT_OF_MEMORY_ADVICE
from compalign_ray.space.schema import Resources

MAX_FAILURES = 3
"""Workers that one trial may lose in a row, without finishing an epoch, before it counts as failed."""


class _Halt(BaseException):
    """Carries an error past Tune, which would wrap it and then wait for every running epoch."""


@contextmanager
def _halting() -> Iterator[None]:
    try:
        yield
    except CompalignError as error:
        raise _Halt(error) from None


class _Detached:
    """Tune snapshots its searcher and scheduler. These have no state to lose, since the store has it."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, path: str) -> None:
        Path(path).touch()


class _Queue(_Detached, tune.search.Searcher):
    def __init__(self, ledgers: list[Ledger], request: Request) -> None:
        super().__init__()
        self.ledgers = ledgers
        self.resources = {"CPU": request.cpu, "GPU": request.gpu}
        self.numbers = itertools.count()

    def suggest(self, trial_id: str) -> Any:
        """Take from the first ledger that has a trial waiting, so that a worker seldom changes its data."""
        for search, ledger in enumerate(self.ledgers):
            if ledger.queue:
                trial = ledger.queue.popleft()
                epochs = len(ledger.snapshot.history(trial).epochs)
                return {"job": Job(search, trial, next(self.numbers), epochs, self.resources)}
        return self.FINISHED if all(ledger.exhausted for ledger in self.ledgers) else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the ledger already."""


class _Scheduler(_Detached, FIFOScheduler):
    def __init__(self, ledgers: list[Ledger], request: Request) -> None:
        super().__init__()
        self.ledgers = ledgers
        self.places = request.places

    def on_trial_result(self, controller: Any, running: Any, result: dict[str, Any]) -> str:
        trial = running.config["job"].trial
        ledger = self.ledgers[running.config["job"].search]
        step = result["step"]
        if step.history and len(step.history.epochs) > len(ledger.snapshot.history(trial).epochs):
            running.run_metadata.num_failures = 0
        with _halting():
            return self.CONTINUE if ledger.take(trial, step) else self.STOP

    def choose_trial_to_run(self, controller: Any) -> Any:
        """Choose the trial that gets the next idle actor. Tune's default would scan every past trial at every step.

        A trial that is handed an actor loses the one that was starting for it. So while there is room for more
        actors, the newest trial is chosen, or trials shorter than an actor's start would keep to one core.
        """
        live = controller.get_live_trials()
        has_room = sum(trial.status == "RUNNING" for trial in live) + 1 < self.places
        pending = (trial for trial in live if trial.status == "PENDING")
        return (max if has_room else min)(pending, key=lambda trial: trial.config["job"].number, default=None)


class _Watcher(_Detached, tune.Callback):
    def __init__(self, ledgers: list[Ledger], request: Request, health: RayHealth, reporter: Reporter) -> None:
        self.ledgers = ledgers
        self.request = request
        self.reporter = reporter
        self.started, self.next_report = time.time(), 0.0
        self.warned = {""}
        self.health = health

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if (node := result["unused_gpu_on"]) not in self.warned:
            self.warned.add(node)
            self.reporter.note(
                f"Trials on {node} hold a GPU that torch cannot use, so they train on its CPU. "
                "Check NVIDIA's driver there, and that torch is a CUDA build."
            )

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = trial.get_pickled_error()
        summary = f"Its worker was lost {MAX_FAILURES + 1} times in a row, which often means it ran out of memory."
        if isinstance(cause, ray.exceptions.RayTaskError) or "creation task" in str(cause):
            summary = f"Its worker failed {MAX_FAILURES + 1} times in a row: {str(cause).strip().splitlines()[-1]}"
        else:
            summary += f" {OUT_OF_MEMORY_ADVICE}"
        with _halting():
            self.health.check()  # a trial is not to blame for Ray's death
            job = trial.config["job"]
            self.ledgers[job.search].fail(job.trial, f"{summary}\n\n{trial.get_error()}")

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        with _halting():
            self.health.check()
            for ledger in self.ledgers:
                ledger.plan.seconds_left()  # which raises once the time is up
        start = time.monotonic()
        if start < self.next_report:
            return
        slots = live_places(self.request)
        if running := sum(trial.status == "RUNNING" for trial in trials):
            doing = f"; {running} running"
        elif slots:
            doing = "; waiting for a worker to start"
        else:
            doing = "; waiting for the autoscaler to start a node"
        with _halting():
            for ledger in self.ledgers:
                ledger.plan.slots = max(slots, 1)
                ledger.check_lease()
            show_all(self.ledgers, self.reporter, self.started, doing)
        # A large study takes longer to sum up, so it is summed up less often.
        self.next_report = start + max(1.0, 100 * (time.monotonic() - start))


def _share(search: Search, request: Request, shipment: Shipment, put: Put) -> Shared:
    variants = search.prepared.variants
    return Shared(
        out=search.ledger.study.files.location,
        token=search.ledger.study.token,
        max_epochs=search.ledger.max_epochs,
        threads=request.threads,
        gpu=request.gpu > 0,
        variants={preprocess: SharedVariant.of(variant, put) for preprocess, variant in variants.items()},
        shipment=shipment,
    )


def run_trials(
    searches: Sequence[Search], wanted: Resources, scratch: Path, reporter: Reporter, *, local: bool
) -> None:
    """The searches are of one space, and so have the same encoders."""
    health = RayHealth()
    request = request_for(wanted, {} if local else launcher_config(), reporter)
    shipment = Shipment({}) if local else Shipment.of(searches[0].prepared)
    encode = partial(run_jobs, shipment=shipment, request=request, health=health)
    for search in searches:
        encodings = Encodings(search.prepared.variants.values())
        unencoded = encodings.complete(encode, reporter, search.ledger.plan.encoding_seconds())
        search.ledger.start(max(live_places(request), 1), unencoded)
    ledgers = [search.ledger for search in searches]
    if all(ledger.exhausted for ledger in ledgers):
        return
    # Tune would copy the driver's AWS keys into each trial's runtime environment, which Ray logs.
    class_cache.ENV_VARS_TO_PROPAGATE -= {name for name in class_cache.ENV_VARS_TO_PROPAGATE if "AWS" in name}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    put: Put = put_once() if len(searches) > 1 else ray.put  # hashing a large view takes time
    worker = tune.with_parameters(Worker, searches=[_share(search, request, shipment, put) for search in searches])
    tuner = tune.Tuner(
        worker,
        tune_config=tune.TuneConfig(
            search_alg=_Queue(ledgers, request),
            scheduler=_Scheduler(ledgers, request),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            callbacks=[_Watcher(ledgers, request, health, reporter)],
            failure_config=tune.FailureConfig(max_failures=MAX_FAILURES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
    try:
        with environment(TUNE_MAX_PENDING_TRIALS_PG=str(min(request.places + 1, MAX_WAITING))):
            tuner.fit()
    except _Halt as halt:
        raise halt.args[0] from None
    except Exception:
        health.check()  # one of Tune's own calls may be the first to meet a dead Ray
        raise
