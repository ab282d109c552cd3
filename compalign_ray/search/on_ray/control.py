"""The searcher, scheduler, callback and stopper through which Tune runs a fleet. Each of Tune's trials is a worker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from compalign_ray.errors import CompalignError
from compalign_ray.progress import Reporter
from compalign_ray.search.dispatch import MOST_LOSSES
from compalign_ray.search.failures import OUT_OF_MEMORY_ADVICE
from compalign_ray.search.ledger import show_all
from compalign_ray.search.on_ray.fleet import Fleet
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.nodes import live_nodes
from compalign_ray.search.on_ray.switchboard import Switchboard, worker_number


class Halt(BaseException):
    """Carries an error past Tune, which would wrap it."""


class _Detached:
    """Tune snapshots its searcher and scheduler. These have no state to lose, since the store has it."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, path: str) -> None:
        Path(path).touch()


class Stopper(_Detached, tune.Stopper):
    """Ends the run after an error. Where the connection to Ray ends with the run, that takes the workers along."""

    def __init__(self, *, borrowed: bool) -> None:
        self.borrowed = borrowed
        self.error: BaseException | None = None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.error is not None

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except (CompalignError, KeyboardInterrupt) as error:
            if not self.borrowed:
                raise Halt(error) from None
            # The caller's connection stays open, so Tune has to give every worker back.
            self.error = self.error or error


class Searcher(_Detached, tune.search.Searcher):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self.fleet = fleet

    def suggest(self, trial_id: str) -> Any:
        if self.fleet.dispatch.done:
            return self.FINISHED
        spec = self.fleet.next_worker()
        return spec and {"worker": spec}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the fleet already."""


class Scheduler(_Detached, FIFOScheduler):
    def __init__(self, switchboard: Switchboard, stopper: Stopper) -> None:
        super().__init__()
        self.switchboard = switchboard
        self.fleet = switchboard.fleet
        self.stopper = stopper
        self.next_look = 0.0

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> str:
        """Take a worker's only result, which says that it has started."""
        with self.stopper.catching():
            if not self.stopper.error and self.switchboard.connect(controller, trial, result.pop("status")):
                return self.NOOP
        return self.STOP

    def choose_trial_to_run(self, controller: Any) -> None:
        """Tune starts every pending worker by itself. Withdraw those that it would wait for in vain."""
        if time.monotonic() < self.next_look and not self.fleet.dispatch.done:
            return
        self.next_look = time.monotonic() + 1
        for trial in list(controller.get_live_trials()):
            number = worker_number(trial)
            if trial.status == "PENDING" and self.fleet.is_spare(number):
                controller.stop_trial(trial)
                self.fleet.remove(number)


class Watcher(_Detached, tune.Callback):
    def __init__(self, switchboard: Switchboard, stopper: Stopper, health: RayHealth, reporter: Reporter) -> None:
        self.switchboard = switchboard
        self.fleet = switchboard.fleet
        self.ledgers = self.fleet.dispatch.ledgers
        self.stopper = stopper
        self.health = health
        self.reporter = reporter
        self.started, self.next_shown = time.time(), 0.0

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        with self.stopper.catching():
            self._lose(worker_number(trial), trial.get_pickled_error())

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._check_health()
        if self.stopper.error:
            return
        with self.stopper.catching():
            self.switchboard.serve(self._lose)
            for ledger in self.ledgers:
                ledger.study.clerk.check()
                ledger.plan.seconds_left()  # which raises once the time is up
            start = time.monotonic()
            if start >= self.next_shown:
                self.fleet.see(live_nodes())
                show_all(self.ledgers, self.reporter, self.started, self._doing())
                # A large study takes longer to sum up, so it is summed up less often.
                self.next_shown = start + max(1.0, 100 * (time.monotonic() - start))

    def _lose(self, number: int, cause: BaseException | None) -> None:
        raised = isinstance(cause, ray.exceptions.RayTaskError) or "creation task" in str(cause)
        last_line = str(cause).strip().rpartition("\n")[2]
        summary = f"Its worker failed {MOST_LOSSES} times in a row: {last_line}"
        if not raised:
            summary = (
                f"Its worker was lost {MOST_LOSSES} times in a row, which often means it ran out of memory. "
                f"{OUT_OF_MEMORY_ADVICE}"
            )
        self._check_health()  # a trial is not to blame for Ray's death
        if number not in self.fleet.workers:
            return
        self.fleet.failed_starts += self.fleet.workers[number].actor is None
        if self.fleet.failed_starts >= MOST_LOSSES * len(self.fleet.workers):
            raise CompalignError(f"No worker can start: {last_line} Check that every node has the same install.")
        self.fleet.lose(number, f"{summary}\n\n{cause}")

    def _check_health(self) -> None:
        try:
            self.health.check()
        except CompalignError as error:
            raise Halt(error) from None

    def _doing(self) -> str:
        if running := sum(map(len, self.fleet.dispatch.held.values())):
            return f"; {running} running"
        if any(self.fleet.placement.live_places(spec.request) for spec in self.fleet.starting.values()):
            return "; waiting for a worker to start"
        return "; waiting for the autoscaler to start a node"
