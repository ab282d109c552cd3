"""Hand the ledger's trials to Ray Tune, and Tune's results back to the ledger."""

import itertools
import logging
import time
from collections.abc import Iterator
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
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.on_ray.encoding import Shipment, run_jobs
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.resources import MAX_WAITING, Request, launcher_config, live_places, request_for
from compalign_ray.search.on_ray.worker import Job, Shared, SharedVariant, Worker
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
    def __init__(self, ledger: Ledger, request: Request) -> None:
        super().__init__()
        self.ledger = ledger
        self.resources = {"CPU": request.cpu, "GPU": request.gpu}
        self.numbers = itertools.count()

    def suggest(self, trial_id: str) -> Any:
        if not self.ledger.queue:
            return self.FINISHED if self.ledger.exhausted else None
        trial = self.ledger.queue.popleft()
        return {"job": Job(trial, next(self.numbers), len(self.ledger.snapshot.history(trial).epochs), self.resources)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the ledger already."""


class _Scheduler(_Detached, FIFOScheduler):
    def __init__(self, ledger: Ledger, request: Request) -> None:
        super().__init__()
        self.ledger = ledger
        self.places = request.places

    def on_trial_result(self, controller: Any, running: Any, result: dict[str, Any]) -> str:
        trial = running.config["job"].trial
        step = result["step"]
        if step.history and len(step.history.epochs) > len(self.ledger.snapshot.history(trial).epochs):
            running.run_metadata.num_failures = 0
        with _halting():
            return self.CONTINUE if self.ledger.take(trial, step) else self.STOP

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
    def __init__(self, ledger: Ledger, request: Request, health: RayHealth, reporter: Reporter) -> None:
        self.ledger, self.request, self.reporter = ledger, request, reporter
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
            self.ledger.fail(trial.config["job"].trial, f"{summary}\n\n{trial.get_error()}")

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        with _halting():
            self.health.check()
            self.ledger.plan.seconds_left()  # which raises once the time is up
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
        self.ledger.plan.slots = max(slots, 1)
        with _halting():
            self.ledger.check_lease()
            self.ledger.show(self.reporter, self.started, doing)
        # A large study takes longer to sum up, so it is summed up less often.
        self.next_report = start + max(1.0, 100 * (time.monotonic() - start))


def _share(prepared: Prepared, ledger: Ledger, request: Request, shipment: Shipment) -> Shared:
    return Shared(
        out=ledger.study.files.location,
        token=ledger.study.token,
        max_epochs=ledger.max_epochs,
        threads=request.threads,
        gpu=request.gpu > 0,
        variants={preprocess: SharedVariant.of(variant) for preprocess, variant in prepared.variants.items()},
        shipment=shipment,
    )


def run_trials(
    ledger: Ledger,
    prepared: Prepared,
    wanted: Resources,
    scratch: Path,
    reporter: Reporter,
    *,
    local: bool,
) -> None:
    health = RayHealth()
    request = request_for(wanted, {} if local else launcher_config(), reporter)
    shipment = Shipment({}) if local else Shipment.of(prepared)
    encode = partial(run_jobs, shipment=shipment, request=request, health=health)
    unencoded = Encodings(prepared.variants.values()).complete(encode, reporter, ledger.plan.encoding_seconds())
    ledger.start(max(live_places(request), 1), unencoded)
    if ledger.exhausted:
        return
    # Tune would copy the driver's AWS keys into each trial's runtime environment, which Ray logs.
    class_cache.ENV_VARS_TO_PROPAGATE -= {name for name in class_cache.ENV_VARS_TO_PROPAGATE if "AWS" in name}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    worker = tune.with_parameters(Worker, shared=_share(prepared, ledger, request, shipment))
    tuner = tune.Tuner(
        worker,
        tune_config=tune.TuneConfig(
            search_alg=_Queue(ledger, request),
            scheduler=_Scheduler(ledger, request),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            callbacks=[_Watcher(ledger, request, health, reporter)],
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
