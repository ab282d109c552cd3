"""Carry the messages between the driver and the workers that Tune has started.

As Tune's results they would be several times as dear, and dearer with every worker: Tune handles one result in each
of its steps, and each step looks at all workers. So Tune only starts and stops them, and the messages are answered
between its steps.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from compalign_ray.search.on_ray.fleet import Fleet
from compalign_ray.search.on_ray.worker import WorkerStatus

TURN_SECONDS = 0.1
"""Tune gets a step at least this often."""
STEPS_TO_STOP = 2
"""Tune needs this many steps to give a worker's resources back."""


class Switchboard:
    """Each worker has one call under way. The call brings it orders, and returns with its next status."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.returned: SimpleQueue[tuple[Any, Future[WorkerStatus]]] = SimpleQueue()
        self.controller: Any = None
        self.steps_owed = 0

    def connect(self, controller: Any, trial: Any, status: WorkerStatus) -> bool:
        """Send a worker that has just started its first orders. Return False if it should end instead."""
        self.controller = controller
        return self._answer(trial, status)

    def serve(self, lose: Callable[[int, BaseException], None]) -> None:
        """Answer messages for one turn. `lose` is given the number and the error of a worker whose call fails.

        While a worker starts or stops, Tune's own step waits for it, so only the messages at hand are answered.
        """
        may_wait = not self.fleet.starting and not self.steps_owed
        self.steps_owed = max(self.steps_owed - 1, 0)
        end = time.monotonic() + TURN_SECONDS
        while (left := end - time.monotonic()) > 0:
            try:
                trial, future = self.returned.get(block=may_wait, timeout=left)
            except Empty:
                return
            if error := future.exception():
                self._stop(trial)
                lose(worker_number(trial), error)
            elif not self._answer(trial, future.result()):
                self._stop(trial)

    def _answer(self, trial: Any, status: WorkerStatus) -> bool:
        number = worker_number(trial)
        orders = self.fleet.answer(number, status)
        if self.fleet.is_spare(number):
            self.fleet.remove(number)
            return False
        call = self.fleet.workers[number].actor.exchange.remote(orders, self.fleet.poll_seconds(number))
        call.future().add_done_callback(lambda future: self.returned.put((trial, future)))
        return True

    def _stop(self, trial: Any) -> None:
        self.controller.stop_trial(trial)
        self.steps_owed += STEPS_TO_STOP


def worker_number(trial: Any) -> int:
    """Return the number of the worker that one of Tune's trials is."""
    return trial.config["worker"].number
