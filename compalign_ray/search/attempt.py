"""One attempt at a trial: pick up from the store, and train and commit epoch after epoch, a turn at a time."""

import socket
import time
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar
from uuid import uuid4

import torch

from compalign_ray.models.kernels import triton_lstm
from compalign_ray.search.gpu_meter import GpuMeter
from compalign_ray.search.messages import Assignment, Decision, Report
from compalign_ray.search.scoring import score_test_split
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.search.trial_writer import TrialWriter
from compalign_ray.store.records import PARTS, EpochRecord, History
from compalign_ray.store.trial_files import DamagedTrial
from compalign_ray.training.learner import Epoch, Learner

MOST_PARTS = 32
Result = TypeVar("Result")
Turns = Generator[Future[Any] | None, None, Result]
"""Work that yields at the end of each turn. If it yields a future, its next turn comes once that is done."""


def _result_of(future: Future[Result]) -> Turns[Result]:
    if not future.done():
        yield future
    return future.result()


class Attempt:
    """An epoch is committed in the background while the next one trains, unless a decision has to follow it."""

    def __init__(
        self,
        assignment: Assignment,
        context: TrialContext,
        device: torch.device,
        background: Executor,
        send: Callable[[Report], None],
    ) -> None:
        self.assignment = assignment
        self.trial = assignment.trial
        self.context = context
        self.device = device
        self.background = background
        self.writer = TrialWriter(assignment, context, send)
        self.name = uuid4().hex[:12]
        self.history = History()
        """What the trial has committed, with the epoch that is being committed."""
        self.learner: Learner | None = None
        self.has_scored = False
        """Whether that learner has ended an epoch."""
        self.has_given_up = False
        self.is_pausing = False
        """Whether it only writes, until it has ended or the driver has decided."""
        self.parts = 1
        """Each batch is taken in so many smaller steps."""
        self.commit: Future[History | None] | None = None
        self.judged_epochs = assignment.known_epochs
        self.decision: Future[Decision] = Future()
        """What the driver decides at the next rung."""
        self.seconds = 0.0
        """The time of its own turns."""
        self.turn_started = 0.0
        self.gpu_meter = GpuMeter()
        """A pack replaces it with its own, if the trial holds a part of the card."""
        self.gpu_reading = 0.0
        """Where that meter stood when the epoch under way began."""
        self.turns: Turns[None] = self._run(assignment.history)

    def take_turn(self) -> Future[Any] | None:
        """Do a little work, and return what the next turn has to wait for. Raises StopIteration at the end."""
        if self.commit and self.commit.done():
            self.commit.result()  # which raises at once what the store has raised
        self.turn_started = time.perf_counter()
        try:
            return next(self.turns)
        finally:
            self.seconds = self._clock()

    def restart(self) -> None:
        """Let go of the learner. The next turn starts again from the last checkpoint."""
        self._replace_turns(self._run())

    def make_room(self) -> None:
        """Let go of the learner, unless it has come into use again."""
        if self.is_pausing:
            self.learner = None

    def halve_steps(self) -> bool:
        """Restart with each batch in twice as many parts, or return False if it cannot be divided further."""
        if self.learner is None or self.parts >= MOST_PARTS or not self.learner.divide(2 * self.parts):
            return False
        self.parts *= 2
        self.restart()
        return True

    def give_up(self, message: str) -> None:
        """Spend the remaining turns on recording a failure."""
        self.has_given_up = True
        commit, self.commit = self.commit, None

        def record_failure() -> Turns[None]:
            if commit:
                yield commit
            yield from self._in_background(self.writer.fail, message)

        self._replace_turns(record_failure())

    def close(self) -> None:
        self.turns.close()
        self.learner = None
        self.has_scored = False

    def _replace_turns(self, turns: Turns[None]) -> None:
        self.close()
        self.turns = turns

    def _clock(self) -> float:
        return self.seconds + time.perf_counter() - self.turn_started

    def _in_background(self, call: Callable[..., Result], *arguments: Any) -> Turns[Result]:
        return _result_of(self.background.submit(call, *arguments))

    def _run(self, known: History | None = None) -> Turns[None]:
        if self.trial.stage == "timing":
            learner = yield from self._load(None)
            self.writer.send(Report(self.assignment.number, epoch_seconds=learner.time_epoch()))
            return
        self.gpu_reading = self.gpu_meter.read()
        yield from self._finish_commit()
        self.history = known or (yield from self._in_background(self.writer.catch_up))
        if known and not known.epochs:
            self.commit = self.background.submit(self.writer.describe)
        while not self.history.settled(self.trial, self.context.max_epochs):
            if (yield from self._is_pruned()) and (yield from self._in_background(self.writer.prune, self.history)):
                return
            self.is_pausing = False
            try:
                won = (yield from self.advance()) and (yield from self._wait_unless_training_on())
            except DamagedTrial:
                # Another attempt may have moved on and deleted the checkpoint that this one wanted.
                if (yield from self._in_background(self.writer.files.history)) == self.history:
                    raise
                won = False
            if not won:
                self.learner = None
                self.history = yield from self._in_background(self.writer.catch_up)
            yield None

    def _is_pruned(self) -> Turns[bool]:
        """At a rung, wait for the driver's decision."""
        if len(self.history.epochs) == self.assignment.known_epochs:
            return self.assignment.prune
        if len(self.history.epochs) == self.judged_epochs or not self.writer.is_at_a_rung(self.history):
            return False
        decision = yield from _result_of(self.decision)
        self.decision = Future()
        self.judged_epochs = len(self.history.epochs)
        return decision is Decision.PRUNE

    def advance(self) -> Turns[bool]:
        """Do the next epoch, or a confirm trial's test, and start its commit. Return False if another was first."""
        trial = self.trial
        if self.history.trained(trial, self.context.max_epochs):
            return (yield from self._test())
        if trial.adopts_fit and (fit := (yield from self._in_background(self.writer.winners_fit))):
            yield from self._finish_commit()
            self.commit = self.background.submit(self.writer.adopt_fit, self.history, fit, self._checkpoint_name)
            return (yield from self._finish_commit())
        return (yield from self._train())

    def _wait_unless_training_on(self) -> Turns[bool]:
        """Wait for an epoch's commit unless the next epoch can start at once. Return False if another was first."""
        trains_on = not (
            self.history.trained(self.trial, self.context.max_epochs) or self.writer.is_at_a_rung(self.history)
        )
        if trains_on and self.commit and not self.commit.done():
            return True
        return (yield from self._finish_commit())

    def _pause(self) -> None:
        """Offer its place, ahead of the report of its commit. On a card, the pack's other trials use the time."""
        if self.device.type == "cpu":
            self.is_pausing = True
            self.writer.send(Report(self.assignment.number, pausing=True))

    def _finish_commit(self) -> Turns[bool]:
        """Wait for the commit that is under way, if there is one, and say whether it was the first."""
        if self.commit is None:
            return True
        history = yield from _result_of(self.commit)
        self.commit = None
        self.history = history or self.history
        return history is not None

    def _load(self, record: EpochRecord | None) -> Turns[Learner]:
        """Replace the learner with one that stands after the record's epoch, or with a new one."""
        self.learner = None
        checkpoint = None
        if record:
            checkpoint = yield from self._in_background(self.writer.files.checkpoint, record)
            self.parts = max(self.parts, int(record.measures.get(PARTS, 1)))
        learner = self.context.build(self.trial, self.device)
        if checkpoint:
            learner.restore(checkpoint)
        learner.divide(self.parts)
        self.learner = learner
        return learner

    def _train(self) -> Turns[bool]:
        start = self._clock()
        epochs = self.history.epochs
        learner = self.learner or (yield from self._load(epochs[-1] if epochs else None))
        turns_start, wall_start = self._clock(), time.perf_counter()
        epoch = yield from learner.run_epoch(len(epochs) + 1)
        share = (self._clock() - turns_start) / max(time.perf_counter() - wall_start, 1e-9)
        self.has_scored = True
        self.writer.notes = [*learner.notes, *triton_lstm.notes]
        dump = learner.snapshot() if epoch.dev else None
        if not (yield from self._finish_commit()):
            return False
        record = self._record(learner, epoch, train_seconds=share * epoch.seconds, seconds=self._clock() - start)
        before, self.history = self.history, History([*self.history.epochs, record])
        if self.writer.is_at_a_rung(self.history) or self.history.settled(self.trial, self.context.max_epochs):
            self._pause()
        self.commit = self.background.submit(self.writer.commit_epoch, before, record, dump)
        return True

    def _record(self, learner: Learner, epoch: Epoch, *, train_seconds: float, seconds: float) -> EpochRecord:
        number = len(self.history.epochs) + 1
        dev = epoch.dev
        best = self.history.best
        standing = self.history.standing
        improved = dev and (standing is None or learner.improves(dev, standing[0], -standing[1]))
        earlier_reading, self.gpu_reading = self.gpu_reading, self.gpu_meter.read()
        beside = {f"dev/{name}": score for name, score in (dev.beside if dev else {}).items()}
        return EpochRecord(
            epoch=number,
            measures=epoch.measures | beside | ({PARTS: self.parts} if self.parts > 1 else {}),
            dev_score=dev.score if dev else None,
            dev_loss=dev.loss if dev else None,
            collapsed=bool(dev and dev.collapsed),
            best_epoch=number if improved else best.epoch if best else None,
            checkpoint=self._checkpoint_name(number) if dev else None,
            checkpoint_sha256=None,
            train_seconds=train_seconds,
            seconds=seconds,
            finished_at=time.time(),
            node=socket.gethostname(),
            gpu_seconds=self.gpu_reading - earlier_reading,
        )

    def _checkpoint_name(self, epoch: int) -> str:
        return f"checkpoint-{epoch}-{self.name}.safetensors"

    def _test(self) -> Turns[bool]:
        """Score the best checkpoint. A seed that diverged before it had one counts as it was initialised."""
        learner = yield from self._load(self.history.best)
        record, predictions = score_test_split(
            learner, self.trial, self.context, f"predictions-{self.name}.safetensors"
        )
        self._pause()
        self.commit = self.background.submit(self.writer.commit_test, self.history, record, predictions)
        return True
