"""The driver's decisions: what runs next, what is pruned, and when a cell is confirmed.

It starts from the store alone, so starting, resuming, extending and retrying are one thing.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from compalign_ray.search.rungs import Rungs
from compalign_ray.store import events
from compalign_ray.store.records import Cell, History, PlanRecord, Trial
from compalign_ray.store.study import READERS, Study

INDEX_EVERY = 100
"""At most this many finished trials are missing from the index, and so are read one by one."""


class Ledger:
    def __init__(self, study: Study, plan: PlanRecord, *, pooled: bool, check_lease: Callable[[], None]) -> None:
        self.study, self.plan, self.pooled, self.check_lease = study, plan, pooled, check_lease
        self.snapshot = study.snapshot(plan)
        self.rungs = Rungs(plan.rungs, plan.reduction_factor)
        self.queue: deque[Trial] = deque()
        self.cells = {cell.name: cell for cell in plan.cells}
        self.tuned = {cell.name: cell.tuned() for cell in plan.cells}
        self.indexable = {trial_id: self.snapshot.histories[trial_id] for trial_id in study.indexed}
        self.unindexed = 0
        if study.index_outdated:  # before the folder is made again, and the old entry looks true
            study.write_index(self.indexable)
        self.searching: dict[str, set[str]] = {cell.name: set() for cell in plan.cells}

        trials = [trial for cell in plan.cells for trial in cell.trials]
        for trial in trials:
            self._enter_rungs(trial, self.snapshot.history(trial), since=0)
        # An id is a hash, so this shuffles them: early arrivals at a rung are favoured.
        for trial in self._enqueue(sorted(trials, key=lambda trial: trial.id)):
            self.searching[trial.cell].add(trial.id)
        for cell in plan.cells:
            self._follow_if_searched(cell)

    @property
    def exhausted(self) -> bool:
        """Whether no further trial will be handed out."""
        return not self.queue and not ((self.plan.seeds or self.plan.audit) and any(self.searching.values()))

    def report(self, trial: Trial, history: History) -> bool:
        """Take a trial's newly committed records, and say whether it goes on."""
        self.check_lease()
        known = len(self.snapshot.history(trial).epochs)
        passed = self._enter_rungs(trial, history, since=known)
        if not passed and not history.trained(self.plan.max_epochs):
            self.study.trial(trial).prune(len(history.epochs))
            history = replace(history, pruned=True)
        self.snapshot.histories[trial.id] = history
        self._publish(trial, history, since=known)
        if not history.settled(trial, self.plan.max_epochs):
            return True
        self.study.trial(trial).tidy(history)
        self._index(trial, history)
        self._ended(trial)
        return False

    def fail(self, trial: Trial, message: str) -> None:
        self.study.trial(trial).fail(message)
        self.snapshot.histories[trial.id] = replace(self.snapshot.history(trial), failure=message)
        self._ended(trial)

    def write_index(self) -> None:
        if self.unindexed:
            self.study.write_index(self.indexable)
            self.unindexed = 0

    def _enqueue(self, trials: Iterable[Trial]) -> list[Trial]:
        """Queue the unfinished ones, and finish what a driver that died may have left undone."""
        trials, histories = list(trials), self.snapshot.histories
        behind = [trial for trial in trials if trial.id in histories and trial.id not in self.indexable]
        with ThreadPoolExecutor(READERS) as pool:
            histories.update(zip((trial.id for trial in behind), pool.map(self._catch_up, behind), strict=True))
        for trial in behind:
            if histories[trial.id].settled(trial, self.plan.max_epochs):
                self._index(trial, histories[trial.id])
        unfinished = [trial for trial in trials if trial.id not in self.indexable]
        self.queue += unfinished
        return unfinished

    def _catch_up(self, trial: Trial) -> History:
        history = self.snapshot.histories[trial.id]
        if history.failure:
            self.study.trial(trial).forget_failure()
        self._publish(trial, history, since=0)
        if history.settled(trial, self.plan.max_epochs):
            self.study.trial(trial).tidy(history)
        return replace(history, failure=None)

    def _enter_rungs(self, trial: Trial, history: History, *, since: int) -> bool:
        """Whether the trial passes at its latest epoch. An earlier rung is never decided again."""
        passed = True
        for record in history.epochs[since:] if trial.stage == "search" else ():
            standing = history.until(record.epoch).standing
            if standing and record.dev_score is not None:
                passed = self.rungs.record("" if self.pooled else trial.cell, record.epoch, standing)
        return passed

    def _publish(self, trial: Trial, history: History, *, since: int) -> None:
        if history.epochs:
            name = events.run_name(trial, self.tuned[trial.cell])
            events.publish(self.study.files, trial, name, history, since=since)

    def _index(self, trial: Trial, history: History) -> None:
        self.indexable[trial.id] = history
        self.unindexed += 1
        if self.unindexed >= INDEX_EVERY:
            self.write_index()

    def _ended(self, trial: Trial) -> None:
        if trial.stage == "search":
            self.searching[trial.cell].discard(trial.id)
            self._follow_if_searched(self.cells[trial.cell])

    def _follow_if_searched(self, cell: Cell) -> None:
        if not self.searching[cell.name]:
            trials = self.snapshot.followers(cell)
            # An earlier run may have had the same winner.
            unread = [trial for trial in trials if trial.id not in self.snapshot.histories]
            self.snapshot.histories.update(self.study.histories(unread))
            self._enqueue(trials)
