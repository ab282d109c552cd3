"""All that a worker reads from the store and writes to it for one trial. It reports each write once that is made."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from compalign_ray.search.messages import Assignment, Report
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.store import events
from compalign_ray.store.records import EpochRecord, History, TestRecord
from compalign_ray.store.trial_files import TrialFiles


class TrialWriter:
    """Its methods wait for the store, so a pack calls them on another thread than the one that trains, one at a time.

    Each of those that commit returns the trial's history, or None if another attempt has committed first.
    """

    def __init__(self, assignment: Assignment, context: TrialContext, send: Callable[[Report], None]) -> None:
        self.assignment = assignment
        self.trial = assignment.trial
        self.context = context
        self.send = send
        self.reported_epochs = assignment.known_epochs
        self.notes: list[str] = []
        """What the learner wants the user to know. The next report carries it."""

    @cached_property
    def files(self) -> TrialFiles:
        return self.context.open_study().trial(self.trial)

    def is_at_a_rung(self, history: History) -> bool:
        unfinished = not history.trained(self.trial, self.context.max_epochs)
        return unfinished and self.trial.stage == "search" and len(history.epochs) in self.context.rungs

    def describe(self) -> History:
        self.files.describe(self.trial)
        return History()

    def catch_up(self) -> History:
        """Read what the trial has committed. An attempt that died may have committed more than the driver knows."""
        history = self.files.history()
        if history.failure:
            self.files.forget_failure()
            history = replace(history, failure=None)
        if not history.epochs:
            self.files.describe(self.trial)
        if len(history.epochs) > self.reported_epochs or history.settled(self.trial, self.context.max_epochs):
            self._announce(history)
        return history

    def commit_epoch(self, before: History, record: EpochRecord, dump: Callable[[], bytes] | None) -> History | None:
        if self.is_at_a_rung(before) and not self.files.decide(len(before.epochs), passes=True):
            self.files.prune(len(before.epochs))  # for the attempt that decided so, which may have died since
            return None
        checkpoint = dump() if dump else None
        if checkpoint:
            record = replace(record, checkpoint_sha256=hashlib.sha256(checkpoint).hexdigest())
        if not self.files.commit_epoch(record, checkpoint):
            return None
        return self._announce(History([*before.epochs, record]))

    def winners_fit(self) -> History | None:
        """Return the history of the search trial that this one repeats, if it has just the epochs that this needs."""
        fit = self._winner().history()
        is_whole = not fit.pruned and len(fit.epochs) == self.trial.epochs(self.context.max_epochs)
        return fit if is_whole else None

    def adopt_fit(self, before: History, fit: History, name_checkpoint: Callable[[int], str]) -> History | None:
        """Commit the epochs of `winners_fit` with its best checkpoint, since fitting it again would give the same."""
        epochs = list(before.epochs)
        for fitted in fit.epochs[len(epochs) :]:
            free = replace(fitted, train_seconds=0.0, seconds=0.0, gpu_seconds=0.0, finished_at=time.time())
            record = replace(free, checkpoint=fitted.checkpoint and name_checkpoint(fitted.epoch))
            if not self.files.commit_epoch(record, self._winner().checkpoint(fitted) if fitted is fit.best else None):
                return None
            epochs.append(record)
        return self._announce(History(epochs))

    def commit_test(self, before: History, record: TestRecord, predictions: bytes) -> History | None:
        if not self.files.commit_test(record, predictions):
            return None
        return self._announce(replace(before, test=record))

    def prune(self, before: History) -> History | None:
        if not self.files.decide(len(before.epochs), passes=False):
            return None
        self.files.prune(len(before.epochs))
        return self._announce(replace(before, pruned=True))

    def fail(self, message: str) -> None:
        if self.trial.stage != "timing":  # its cell's first trial will fail too, and keep the message
            self.files.fail(message)
        self.send(Report(self.assignment.number, failure=message))

    def _winner(self) -> TrialFiles:
        return TrialFiles(self.files.files, str(self.trial.repeats))

    def _announce(self, history: History) -> History:
        """Delete the checkpoints that are no longer needed, write the TensorBoard events, and tell the driver."""
        if len(history.epochs) > 1 or history.settled(self.trial, self.context.max_epochs):
            self.files.tidy(history)
        events.publish(self.files.files, self.trial, self.assignment.run_name, history, since=self.reported_epochs)
        self.reported_epochs = len(history.epochs)
        self.send(Report(self.assignment.number, history, waiting=self.is_at_a_rung(history), notes=list(self.notes)))
        return history
