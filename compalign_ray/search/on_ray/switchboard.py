"""Carry the messages between the driver and the workers that Tune has started.

As Tune's results they would be several times as dear, and dearer with every worker: Tune handles one result in each
of its steps, and each step looks at all workers. So Tune only starts and stops them.
"""

import time
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from compalign_ray.search.on_ray.fleet import Fleet
from compalign_ray.search.on_ray.worker import WorkerStatus

if TYPE_CHECKING:
    from compalign_ray.search.on_ray.control import Stopper

TURN_SECONDS = 0.1
"""Tune gets a turn at least this often."""


class Switchboard:
    """Each worker has one call under way. The call brings it orders, and returns with its next status."""

    def __init__(self, fleet: Fleet, controller: Any, stopper: "Stopper") -> None:
        """From now on, answer the workers whenever Tune would wait."""
        self.fleet = fleet
        self.controller = controller
        self.stopper = stopper
        self.returned: SimpleQueue[tuple[Any, Future[WorkerStatus]]] = SimpleQueue()
        manager = controller._actor_manager
        self.take_tune_event = manager.next
        manager.next = self._wait

    def answer(self, trial: Any, status: WorkerStatus) -> bool:
        """Send the worker of one of Tune's trials its orders. Return False if it should end instead."""
        number = trial.config["worker"].number
        orders = self.fleet.answer(number, status)
        if self.fleet.is_spare(number):
            self.fleet.remove(number)
            return False
        call = self.fleet.workers[number].actor.exchange.remote(orders, self.fleet.poll_seconds(number))
        call.future().add_done_callback(lambda future: self.returned.put((trial, future)))
        return True

    def _wait(self, timeout: float) -> bool:
        """Take the place of Tune's wait for its next event, and say whether it had one."""
        had_event = self.take_tune_event(timeout=0)
        end = time.monotonic() + min(timeout, TURN_SECONDS)
        while (left := end - time.monotonic()) > 0:
            try:
                trial, future = self.returned.get(block=not had_event, timeout=left)
            except Empty:
                break
            if trial.status == "RUNNING" and not self.stopper.error:
                with self.stopper.catching():
                    self._take(trial, future)
        return had_event

    def _take(self, trial: Any, future: Future[WorkerStatus]) -> None:
        if future.exception():
            self.controller._schedule_trial_train(trial)  # which fails too, so that Tune clears the worker away
        elif not self.answer(trial, future.result()):
            self.controller.stop_trial(trial)
