"""Run the student's trials in the driver, side by side. Each has one thread at a time, so its numbers repeat."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from compalign_ray.errors import StoreError
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.background import Immediate
from compalign_ray.search.failures import explain
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.messages import Assignment
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.store import events
from compalign_ray.store.records import Trial
from compalign_ray.training.cards import CPU
from compalign_ray.training.distiller import TURN_STEPS

REVIEW_SECONDS = 0.5
JUDGED_SHARE = 0.15
"""The fits' pace is judged once they have done this share of their steps."""


class Fits:
    """If they cannot all end in time, the last ones are given up, so that the first can."""

    def __init__(self, ledger: Ledger, context: TrialContext, cores: int, seconds_left: Callable[[], float]) -> None:
        self.ledger = ledger
        self.context = context
        self.cores = cores
        self.seconds_left = seconds_left
        self.lock = threading.Lock()
        self.turns_left: dict[Attempt, float] = {}
        """The fits that are still wanted, in the order of their trials."""
        self.waiting: deque[Attempt] = deque()
        self.turns_taken = 0

    def run(self, trials: Sequence[Trial], report: Callable[[float], None]) -> None:
        """Finish as many of the trials as there is time for, and tell the ledger. `report` gets the share done."""
        attempts = [self._attempt(trial) for trial in trials]
        fitted = [a for a in attempts if not a.trial.adopts_fit and not a.history.trained(a.trial, 1)]
        with as_a_worker(threads=1):
            self._fit(fitted, report)
            # Scoring is timed, so each trial is scored alone. One that adopts a fit needs that fit first.
            for attempt in attempts:
                adopts = attempt.trial.adopts_fit and attempt.writer.winners_fit()
                if adopts or attempt.history.trained(attempt.trial, 1) or attempt.has_given_up:
                    while self._take_turn(attempt):
                        pass
                history = attempt.writer.files.history()
                if history.settled(attempt.trial, 1):
                    self.ledger.add(attempt.trial, history)
                elif history.failure:
                    self.ledger.snapshot.histories[attempt.trial.id] = history
                attempt.close()

    def _attempt(self, trial: Trial) -> Attempt:
        assignment = Assignment(0, 0, trial, events.run_name(trial, []))
        attempt = Attempt(assignment, self.context, CPU, Immediate(), lambda _: None)
        attempt.history = self.ledger.study.histories([trial])[trial.id]
        return attempt

    def _fit(self, attempts: list[Attempt], report: Callable[[float], None]) -> None:
        self.turns_left = {attempt: attempt.trial.params["steps"] / TURN_STEPS for attempt in attempts}
        self.waiting = deque(attempts)
        self.turns_taken = 0
        start = time.monotonic()
        with ThreadPoolExecutor(self.cores) as pool:
            threads = [pool.submit(self._work) for _ in range(min(self.cores, len(attempts)))]
            try:
                while wait(threads, REVIEW_SECONDS).not_done:
                    report(self._review(time.monotonic() - start))
            finally:
                with self.lock:
                    self.turns_left.clear()
        for thread in threads:
            thread.result()

    def _review(self, elapsed: float) -> float:
        """Give up what cannot end in time, and return the share of the work that is done."""
        seconds_left = self.seconds_left()
        with self.lock:
            turns_left = sum(self.turns_left.values())
            share = self.turns_taken / max(self.turns_taken + turns_left, 1)
            is_late = share > JUDGED_SHARE and elapsed * turns_left / self.turns_taken > seconds_left
            if seconds_left < 0:
                self.turns_left.clear()
            elif is_late and len(self.turns_left) > self.cores:
                self.turns_left.popitem()
        return share

    def _work(self) -> None:
        while attempt := self._next():
            goes_on = self._take_turn(attempt) and not attempt.history.epochs and not attempt.has_given_up
            with self.lock:
                self.turns_taken += 1
                if goes_on and attempt in self.turns_left:
                    self.turns_left[attempt] = max(self.turns_left[attempt] - 1, 0)
                    self.waiting.append(attempt)
                else:
                    self.turns_left.pop(attempt, None)

    def _next(self) -> Attempt | None:
        with self.lock:
            self.waiting = deque(attempt for attempt in self.waiting if attempt in self.turns_left)
            return self.waiting.popleft() if self.waiting else None

    def _take_turn(self, attempt: Attempt) -> bool:
        """Return False once the attempt has ended."""
        try:
            attempt.take_turn()
        except StopIteration:
            return False
        except Exception as error:
            if isinstance(error, StoreError) or attempt.has_given_up:
                raise
            attempt.give_up(explain(error))
        return True
