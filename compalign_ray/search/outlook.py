"""What the trials of a study under a budget still need, at one moment and in seconds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from compalign_ray.report.status import epochs_ahead, survival
from compalign_ray.search.allotment import Claim, Rank
from compalign_ray.search.forecast import Price
from compalign_ray.search.pricing import Prices
from compalign_ray.store.records import Cell, Trial
from compalign_ray.store.snapshot import Snapshot

TIMING_SECONDS = 2.0
"""About what it takes to time a few steps of a cell."""


@dataclass(frozen=True)
class Outlook:
    snapshot: Snapshot
    prices: Prices
    open: Mapping[str, Trial]
    """The trials that have been asked for and have not ended."""
    challengers: Collection[str]
    """The ids of search trials that were added to a confirmed cell with no time set aside to confirm them."""
    is_packed: bool
    _due: dict[str, list[Trial] | None] = field(default_factory=dict, init=False)

    def seconds(self, trial: Trial, *, may_be_pruned: bool = False) -> float:
        """Return what a trial still needs if it runs to its end or, with `may_be_pruned`, on average."""
        if trial.stage == "timing":
            return TIMING_SECONDS
        record = self.snapshot.plan
        price = self.prices.of(trial)
        done = len(self.snapshot.history(trial).epochs)
        most = trial.epochs(record.max_epochs)
        if trial.stage == "confirm":
            seconds = price.confirming(0 if trial.adopts_fit else most - done)
        elif may_be_pruned or trial.id in self.challengers:
            passing = survival(2, record.reduction_factor, in_rounds=False)
            seconds = price.training(epochs_ahead(done, most, record.rungs, passing))
        else:
            seconds = price.training(most - done)
        return max(seconds - min(self.prices.spent_on_epoch(trial), price.epoch_seconds), 0.0)

    def due(self, cell: Cell) -> list[Trial] | None:
        """Return the runs that follow a cell's search, or None while that goes on. A challenger holds up nothing."""
        if cell.name not in self._due:
            ended = [trial for trial in cell.trials if trial.id not in self.open]
            is_searching = any(trial.id in self.open and trial.id not in self.challengers for trial in cell.trials)
            self._due[cell.name] = None if is_searching else self.snapshot.followers(replace(cell, trials=ended))
        return self._due[cell.name]

    def is_asked(self, trial: Trial) -> bool:
        return trial.id in self.open or bool(self.snapshot.outcome(trial))

    def seeds(self, cell: Cell) -> list[float]:
        """Return the seconds of each of a started cell's confirm runs, or 0 for one that has been asked for."""
        due = self.due(cell)
        if due is None:
            return self.new_seeds(cell)
        return [0.0 if self.is_asked(trial) else self.seconds(trial) for trial in due if trial.stage == "confirm"]

    def new_seeds(self, cell: Cell) -> list[float]:
        """Return the seconds of each confirm run of a winner that is not known yet."""
        trial = cell.trials[-1]
        record = self.snapshot.plan
        price = self.prices.of(trial)
        epochs, count = trial.epochs(record.max_epochs), record.seeds_for(trial)
        seconds = [price.confirming(epochs)] * count
        if self.is_packed and count:
            # In a full pack an epoch takes little of its worker's time, but no seed ends sooner than it would alone.
            alone = Price(self.prices.timed.get(cell.name, 0.0), price.test_epochs).confirming(epochs)
            seconds = [max(seconds[0], alone / count)] * count
        if count and (trial.deterministic or (trial.counts_as_seed and len(cell.trials) == 1)):
            seconds[0] = price.confirming(0)
        return seconds

    def first_claim(self, cell: Cell, rank: Rank) -> Claim:
        """Return what a cell that has not been started asks for."""
        return Claim(cell.name, rank, self.new_seeds(cell), self.seconds(cell.trials[0]))

    def dev_score(self, cell: Cell) -> float | None:
        """Return the best score of a cell's trials, or None until the first has ended."""
        if cell.trials[0].id in self.open:
            return None
        standings = filter(None, (self.snapshot.history(trial).standing for trial in cell.trials))
        return max((score for score, _ in standings), default=float("-inf"))
