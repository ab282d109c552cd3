"""Keep the queue of a plan's trials, and decide what follows from their results. Workers make the trials' writes.

It starts from the store alone, so starting, resuming, extending and retrying are one thing.
While trials run it decides from memory, and waits for no request.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from compalign_ray.errors import StoreError
from compalign_ray.progress import Reporter
from compalign_ray.report.status import describe_progress, describe_side_by_side, leaderboard
from compalign_ray.search.messages import Decision, Report
from compalign_ray.search.plan import Plan
from compalign_ray.search.rungs import Rungs
from compalign_ray.search.trial_queue import TrialQueue
from compalign_ray.store import events
from compalign_ray.store.records import History, PlanRecord, Trial
from compalign_ray.store.study import READERS, Study

INDEX_EVERY = 100
"""The index is written again after so many trials have finished. Those that it lacks are read one by one."""


class Ledger:
    def __init__(self, study: Study, plan: Plan, *, pooled: bool, check_lease: Callable[[], None]) -> None:
        record = plan.record
        self.study = study
        self.plan = plan
        self.pooled = pooled
        self.check_lease = check_lease
        self.snapshot = study.snapshot(record)
        self.max_epochs = record.max_epochs
        self.rungs = Rungs(record.rungs, record.reduction_factor)
        self.queue = TrialQueue()
        self.indexable = {trial_id: self.snapshot.histories[trial_id] for trial_id in study.indexed}
        self.unindexed = 0
        self.stored = set(study.files.names("trials"))
        """The trials that earlier runs started."""
        self.in_doubt = set(self.stored)
        """The trials that may have committed more than the snapshot has."""
        if study.index_outdated:  # before the folder is made again, and the old entry looks true
            study.write_index(self.indexable)
        self._follow(plan.first(self.snapshot))

    @property
    def exhausted(self) -> bool:
        """Whether no further trial will be handed out."""
        return not self.queue and not self.plan.may_grow()

    def start(self, slots: int, unencoded: dict[str, float | None]) -> None:
        """Tell the plan that there are `slots` workers, and which views there was no time to encode."""
        self.plan.slots = self.plan.seats = slots
        self._choose_order()
        self._follow(self.plan.start(self.snapshot, unencoded))

    def resize(self, slots: int, seats: int, widths: dict[str, int]) -> None:
        """Tell the plan how many workers there are now, and how many trials their packs can hold. It may plan again."""
        plan = self.plan
        plan.slots, plan.seats, plan.widths = slots, seats, widths
        self._choose_order()
        self._follow(plan.review(self.snapshot))

    def hand_out(self, trial: Trial) -> History | None:
        """Remove the queue's next trial, and return its history unless the store may have more."""
        self.queue.pop(trial.cell)
        return None if trial.id in self.in_doubt else self.snapshot.history(trial)

    def put_back(self, trial: Trial) -> None:
        """Queue a trial that has lost its place on a worker, ahead of the others."""
        if self.plan.wants(trial):
            self.queue.add(trial, self._chain(trial), first=True)

    def take(self, trial: Trial, report: Report) -> Decision:
        """Take a worker's report of a trial, and say what the worker should do with the trial."""
        if report.fatal:
            self.check_lease()  # if the study is gone for the driver too, the node is not to blame
            raise StoreError(report.fatal)
        if report.history is not None:
            return self._judge(trial, report.history)
        if trial.stage == "timing":  # if that has failed, so will its cell's first trial, which keeps the message
            self._follow(self.plan.priced(self.snapshot, trial, report.epoch_seconds or 0.0))
        else:
            self.snapshot.histories[trial.id] = replace(self.snapshot.history(trial), failure=report.failure)
            self._follow(self.plan.after(self.snapshot, trial))
        return Decision.STOP

    def fail_without_worker(self, trial: Trial, message: str) -> None:
        """Record the failure of a trial whose worker is gone."""
        if trial.stage != "timing":
            self.study.clerk.submit(trial.id, lambda: self.study.trial(trial).fail(message))
        self.take(trial, Report(assignment=-1, failure=message))

    def has_lost_while_waiting(self, trial: Trial) -> bool:
        """Say whether a queued trial waits at a rung where later arrivals have beaten it."""
        history = self.snapshot.history(trial)
        standing = self._is_at_a_rung(trial) and history.standing
        return bool(standing and not self.rungs.passes(self._group(trial), len(history.epochs), standing))

    def run_name(self, trial: Trial) -> str:
        return events.run_name(trial, self.plan.tuned.get(trial.cell, []))

    def show(self, reporter: Reporter, since: float, doing: str = "") -> None:
        """Report how far the run is, which began at the time `since`. Raises OutOfTime if trials have to stop."""
        progress = describe_progress(self.snapshot, since)
        left = self.plan.seconds_left()
        reporter.leaders(leaderboard(self.snapshot))
        if left is None:
            reporter.trials(progress.summary + doing, progress.share, progress.seconds_left)
        else:
            reporter.trials(progress.summary + doing, 1 - left / (self.snapshot.plan.budget or 1), left)

    def adopt(self, record: PlanRecord) -> None:
        """Store a record that differs from the last."""
        if record is not self.snapshot.plan:
            self.study.write_plan(record)
            self.snapshot = replace(self.snapshot, plan=record)

    def add(self, trial: Trial, history: History) -> None:
        """Take a finished trial that no plan asked for."""
        self.snapshot.histories[trial.id] = history
        if trial.id not in self.indexable:
            self._publish(trial, history)
            self._index(trial, history)

    def write_index(self) -> None:
        if self.unindexed:
            self.study.write_index(self.indexable)
            self.unindexed = 0

    def _judge(self, trial: Trial, history: History) -> Decision:
        known_epochs = len(self.snapshot.history(trial).epochs)
        passed = self._enter_rungs(trial, history, since=known_epochs)
        for record in history.epochs[known_epochs:]:
            self.queue.time(trial.cell, record.seconds)
        self.snapshot.histories[trial.id] = history
        self.in_doubt.discard(trial.id)
        if history.settled(trial, self.max_epochs):
            self._index(trial, history)
            self._follow(self.plan.after(self.snapshot, trial))
            return Decision.STOP
        if not passed:
            return Decision.PRUNE
        if self.snapshot.plan.budget:  # this epoch may show that the trial cannot end in time
            self._follow(self.plan.review(self.snapshot))
        if not self.plan.wants(trial):
            return Decision.STOP
        if self._has_to_wait(trial):
            self.queue.add(trial, self._chain(trial))
            return Decision.STOP
        return Decision.CONTINUE

    def _choose_order(self) -> None:
        """One worker ends at the same time in any order. Pooled rungs need the cells shuffled."""
        self.queue.longest_first = self.plan.is_fixed and self.plan.slots > 1 and not self.pooled

    def _chain(self, trial: Trial) -> int:
        """Return the most epochs that lie ahead of a trial, with those of a confirmation that has to wait for it."""
        epochs = trial.epochs(self.max_epochs)
        is_confirmed = trial.stage == "search" and self.snapshot.plan.seeds > 0 and not trial.deterministic
        return max(epochs - len(self.snapshot.history(trial).epochs), 1) + is_confirmed * epochs

    def _group(self, trial: Trial) -> str:
        """Return the name of the trials that compete with this one at each rung."""
        return "" if self.pooled else trial.cell

    def _is_at_a_rung(self, trial: Trial) -> bool:
        return trial.stage == "search" and len(self.snapshot.history(trial).epochs) in self.rungs.epochs

    def _has_to_wait(self, trial: Trial) -> bool:
        """Say whether the trial stands at a rung that a queued rival has yet to pass.

        Going on at once would train it to the end merely for arriving early.
        """
        if not self._is_at_a_rung(trial):
            return False
        epochs = len(self.snapshot.history(trial).epochs)
        rivals = self.queue if self.pooled else self.queue.of_cell(trial.cell)
        return any(rival.stage == "search" and len(self.snapshot.history(rival).epochs) <= epochs for rival in rivals)

    def _turn(self, trial: Trial) -> tuple[int, float]:
        """Sort trials as an earlier run had them: the running, the new, and then those that wait at each rung."""
        epochs = self.snapshot.history(trial).epochs
        if self._is_at_a_rung(trial):
            return len(epochs), epochs[-1].finished_at
        return -bool(epochs), 0.0

    def _follow(self, wanted: list[Trial]) -> None:
        """Queue what the plan wants, and tell it of those trials that an earlier run has finished."""
        while wanted:
            self.adopt(self.plan.record)
            finished = self._enqueue(wanted)
            wanted = [more for trial in finished for more in self.plan.after(self.snapshot, trial)]
        self.adopt(self.plan.record)
        if self.snapshot.plan.budget:
            self.queue.keep(self.plan.wants)

    def _enqueue(self, trials: list[Trial]) -> list[Trial]:
        """Queue the unfinished trials, and return the others."""
        if self.study.clerk.is_working:
            for trial in trials:
                if trial.id in self.snapshot.histories and trial.id not in self.indexable:
                    del self.snapshot.histories[trial.id]
                    self.in_doubt.add(trial.id)  # so its worker reads it, and finishes what was left undone
        else:
            self._read_earlier(trials)
        for trial in trials:
            self._enter_rungs(trial, self.snapshot.history(trial), since=0)
        for trial in sorted((trial for trial in trials if trial.id not in self.indexable), key=self._turn):
            self.queue.add(trial, self._chain(trial))
        return [trial for trial in trials if trial.id in self.indexable]

    def _read_earlier(self, trials: list[Trial]) -> None:
        """Read what earlier runs have left of the trials, and finish what a worker that died has left undone."""
        histories = self.snapshot.histories
        stored = self.study.histories(
            [trial for trial in trials if trial.id not in histories and trial.id in self.stored]
        )
        histories.update(stored)
        behind = [trial for trial in trials if trial.id in histories and trial.id not in self.indexable]
        with ThreadPoolExecutor(READERS) as pool:
            histories.update(zip((trial.id for trial in behind), pool.map(self._catch_up, behind), strict=True))
        for trial in behind:
            if histories[trial.id].settled(trial, self.max_epochs):
                self._index(trial, histories[trial.id])

    def _catch_up(self, trial: Trial) -> History:
        history = self.snapshot.histories[trial.id]
        if history.failure:
            self.study.trial(trial).forget_failure()
        self._publish(trial, history)
        if history.settled(trial, self.max_epochs):
            self.study.trial(trial).tidy(history)
        return replace(history, failure=None)

    def _enter_rungs(self, trial: Trial, history: History, *, since: int) -> bool:
        """Say whether the trial passes at its latest epoch. An earlier rung is never decided again."""
        passed = True
        for record in history.epochs[since:] if trial.stage == "search" else ():
            standing = history.until(record.epoch).standing
            if standing and record.dev_score is not None:
                passed = self.rungs.record(self._group(trial), record.epoch, standing)
        return passed

    def _publish(self, trial: Trial, history: History) -> None:
        if history.epochs:
            events.publish(self.study.files, trial, self.run_name(trial), history)

    def _index(self, trial: Trial, history: History) -> None:
        self.indexable[trial.id] = history
        self.unindexed += 1
        if self.unindexed >= INDEX_EVERY:
            self.write_index()


@contextmanager
def clerks_working(ledgers: Sequence[Ledger]) -> Iterator[None]:
    """While trials run, leave each ledger's writes and the check of its lease to its study's clerk."""
    with ExitStack() as clerks:
        for ledger in ledgers:
            clerks.enter_context(ledger.study.clerk.working(ledger.check_lease))
        yield


def show_all(ledgers: Sequence[Ledger], reporter: Reporter, since: float, doing: str = "") -> None:
    """Report how far a run is, which may have several tasks or folds side by side."""
    if len(ledgers) == 1:
        ledgers[0].show(reporter, since, doing)
        return
    progress = describe_side_by_side([ledger.snapshot for ledger in ledgers], since)
    reporter.trials(progress.summary + doing, progress.share, progress.seconds_left)
