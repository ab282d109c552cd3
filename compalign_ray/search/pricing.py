"""Price a cell's epochs by the wall time that they have really taken, on a machine whose load may change."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

from compalign_ray.search.forecast import Price
from compalign_ray.search.memory import size_key
from compalign_ray.store.records import Trial
from compalign_ray.store.snapshot import Snapshot

RECENT_EPOCHS = 5
RECENT_TRIALS = 9
KEPT_EPOCHS = 64
LEAST_LAG = 0.5
"""Within a pack, a trial is known to have had only about its share of the time, so a lower lag is not believed."""


@dataclass
class _Running:
    trial: Trial
    epochs: int
    """How many it has ended."""
    is_new: bool
    """Whether it has been watched from its start."""
    seconds: float = 0.0
    """The time of its worker that it has had."""
    epoch_seconds: float = 0.0
    """The part of that since it last ended an epoch."""


class Prices:
    """An epoch's price is what such epochs usually take, times the machine's pace in the latest epochs of any cell.

    So when other programs come or go, the prices of all cells follow, also of those that have not been started.
    """

    def __init__(self, test_epochs: float, lag: float) -> None:
        """`test_epochs` is the cost of scoring, and `lag` is the guess at a `Price.lag` until trials have ended."""
        self.test_epochs = test_epochs
        self.timed: dict[str, float] = {}
        """Each cell's seconds for an epoch, as a few steps suggested."""
        self.usual: dict[str, dict[str, deque[float]]] = defaultdict(dict)
        """For each cell and each size of its model, the seconds of epochs as they would have been at a pace of 1."""
        self.paces = deque([1.0] * RECENT_EPOCHS, maxlen=RECENT_EPOCHS)
        self.corrections = [1.0]
        """For each network that has been started, how its first epoch compared with its timed steps."""
        self.lags = deque([lag] * 2, maxlen=RECENT_TRIALS)
        self.running: dict[str, _Running] = {}
        self.watched_at = 0.0

    def knows(self, cell: str) -> bool:
        return cell in self.timed or self.has_epochs(cell)

    def has_epochs(self, cell: str) -> bool:
        return bool(self.usual[cell])

    def of(self, trial: Trial) -> Price:
        sizes = self.usual[trial.cell]
        if same := sizes.get(size_key(trial.params)):
            seconds = median_low(same)
        elif sizes:
            seconds = median(map(median_low, sizes.values()))
        else:
            seconds = self.timed.get(trial.cell, 0.0) * (1 if trial.deterministic else median(self.corrections))
        return Price(seconds * median(self.paces), self.test_epochs, lag=median(self.lags))

    def spent_on_epoch(self, trial: Trial) -> float:
        """Return the time that a trial has had since its last epoch."""
        return self.running[trial.id].epoch_seconds if trial.id in self.running else 0.0

    def remember(self, snapshot: Snapshot, trials: Sequence[Trial]) -> None:
        """Take the epochs of an earlier run."""
        for trial in trials:
            for record in snapshot.history(trial).epochs:
                self._usual_for(trial).append(record.seconds)

    def watch(self, snapshot: Snapshot, running: Sequence[Trial], slots: int, now: float) -> None:
        """Take the epochs that have ended since the last call, and note which trials run from now on."""
        # The trials of a pack share their worker's time.
        passed = (now - self.watched_at) * slots / max(len(self.running), slots)
        for watched in self.running.values():
            watched.seconds += passed
            watched.epoch_seconds += passed
            history = snapshot.history(watched.trial)
            for record in history.epochs[watched.epochs :]:
                self._take_epoch(watched.trial, record.seconds)
                watched.epoch_seconds = min(max(watched.epoch_seconds - record.seconds, 0.0), passed)
            watched.epochs = len(history.epochs)
            if watched.is_new and snapshot.outcome(watched.trial) and not watched.trial.adopts_fit:
                self._take_lag(watched, sum(record.seconds for record in history.epochs))
        self.watched_at = now
        before = self.running
        self.running = {}
        for trial in running:
            epochs = len(snapshot.history(trial).epochs)
            self.running[trial.id] = before.get(trial.id) or _Running(trial, epochs, is_new=not epochs)

    def _usual_for(self, trial: Trial) -> deque[float]:
        return self.usual[trial.cell].setdefault(size_key(trial.params), deque(maxlen=KEPT_EPOCHS))

    def _take_epoch(self, trial: Trial, seconds: float) -> None:
        if trial.adopts_fit or not seconds:
            return
        if not self.has_epochs(trial.cell) and self.timed.get(trial.cell) and not trial.deterministic:
            self.corrections.append(seconds / median(self.paces) / self.timed[trial.cell])
        usual = self._usual_for(trial)
        if len(usual) > 1:  # a worker's first epoch also loads kernels
            self.paces.append(seconds / (median_low(usual) or seconds))
        usual.append(seconds / median(self.paces))

    def _take_lag(self, ended: _Running, in_epochs: float) -> None:
        """Compare the time that a trial took beyond its epochs' own work with what an idle machine would take."""
        idle = Price(0.0, 0.0)
        if ended.trial.stage == "confirm":
            scoring = self.test_epochs * self.of(ended.trial).epoch_seconds
            lag = (ended.seconds - in_epochs - scoring) / idle.confirming(ended.epochs)
        else:
            lag = (ended.seconds - in_epochs) / idle.training(ended.epochs)
        self.lags.append(max(lag, LEAST_LAG))
