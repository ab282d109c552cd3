"""The plan that spends a time limit: controls first, then the cheapest cells, then equal rounds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

from compalign_ray.report.status import epochs_ahead, survival
from compalign_ray.search.clock import Clock, OutOfTime
from compalign_ray.search.draws import Draws
from compalign_ray.search.forecast import Price, finish_time
from compalign_ray.search.rounds import RoundsPlan
from compalign_ray.store.records import Cell, History, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot

MAX_ROUNDS = 1000
ADD_UNTIL = 1.0
KEEP_UNTIL = 1.04
STOP_AT = 1.08
"""As shares of the budget: work is added if it would end by the first, and given up if it would end after the second.
At the third, trials are stopped."""
ENCODING_SHARE = 0.6
"""The most of the time left that the encoding stage may take."""
CLOSING_SECONDS = 4.0
CLOSING_TRIAL_SECONDS = 0.02
"""The ensemble, the statistics and the report take the first, and the second for each trial."""


def closing_seconds(trials: int) -> float:
    return CLOSING_SECONDS + CLOSING_TRIAL_SECONDS * trials


def is_control(cell: Cell) -> bool:
    return cell.reference is None or cell.trials[0].deterministic


def admission_order(cells: Sequence[Cell], seconds: Callable[[Cell], float]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (not is_control(cell), seconds(cell)))


class BudgetPlan(RoundsPlan):
    """Work is added only if it can end in time together with the confirmations that every started cell still needs."""

    def __init__(
        self,
        whole: PlanRecord,
        draws: dict[str, Draws],
        earlier: dict[str, list[Trial]],
        clock: Clock,
        test_epochs: float,
        read: Callable[[Sequence[Trial]], dict[str, History]],
    ) -> None:
        """`read` gets histories from the store."""
        self.waiting: dict[str, Cell] = {}
        """The cells that have not been started."""
        self.needs: dict[str, float | None] = {}
        """What each of them would add to the run, in seconds."""
        super().__init__(whole, draws, earlier, dict.fromkeys(draws, MAX_ROUNDS))
        self.budget = whole.budget or 0.0
        self.clock = clock
        self.test_epochs = test_epochs
        self.read = read
        self.timed: dict[str, float] = {}
        """Each cell's seconds for an epoch, as a few steps suggested."""
        self.began: dict[str, tuple[int, float]] = {}
        """For each trial that should be running: its count of epochs, and since when it has had that."""
        self.given_up = False
        """Whether the run has fallen behind, and so adds nothing more."""
        self.promised: str | None = None
        """The control that the budget was accepted for, until it is confirmed. The run does not stop before that."""
        self.waiting = {name: self.cells.pop(name) for name in self.order if name not in earlier}
        self._write_record()

    def admit(self, name: str, epoch_seconds: float) -> None:
        """Start a control that has been priced already, and see it through even if time runs out."""
        self.promised = name
        self.timed[name] = epoch_seconds
        self.cells[name] = self.waiting.pop(name)
        self._write_record()

    def encoding_seconds(self) -> float:
        return ENCODING_SHARE * (self._time_until(ADD_UNTIL) - sum(self.timed.values()))

    def start(self, snapshot: Snapshot, unencoded: dict[str, float | None]) -> list[Trial]:
        blocked = {}
        for name, cell in (self.cells | self.waiting).items():
            trial = cell.trials[0]
            frozen = [view for view in self.draws[name].views if f"encoder {view}" not in trial.inputs]
            if lacking := [unencoded[view] for view in frozen if view in unencoded]:
                blocked[name] = lacking[0] and lacking[0] / ENCODING_SHARE
        self.full |= blocked.keys()
        self.needs |= blocked
        self.open = {key: trial for key, trial in self.open.items() if trial.cell not in blocked}
        self.followed |= {name: len(self.cells[name].trials) for name in blocked if name in self.cells}
        unpriced = [
            cell.trials[0]
            for name, cell in (self.cells | self.waiting).items()
            if name not in blocked and self._price(snapshot, cell) is None
        ]
        timings = self._ask([replace(trial, id=f"timing-{trial.id}", stage="timing") for trial in unpriced])
        return timings + super().start(snapshot, unencoded)

    def priced(self, snapshot: Snapshot, timing: Trial, epoch_seconds: float) -> list[Trial]:
        self.timed[timing.cell] = epoch_seconds
        return self.after(snapshot, timing)

    def may_grow(self) -> bool:
        return bool(self.open) or not self.started

    def wants(self, trial: Trial) -> bool:
        return trial.id in self.open

    def seconds_left(self) -> float:
        self.clock.save()
        if self._time_until(STOP_AT) < 0 and not self.promised:
            raise OutOfTime
        return max(self.budget - self.clock.now(), 0.0)

    def close(self, snapshot: Snapshot) -> None:
        """Cut each cell back to what is confirmed, which changes nothing unless trials had to be stopped."""
        for name, cell in list(self.cells.items()):
            if confirmed := self._confirmed_part(snapshot, cell):
                self.cells[name] = confirmed
            else:
                self.needs.setdefault(name, self._forecast(snapshot, cell.trials[:1], alone=True))
                self.waiting[name] = self.cells.pop(name)
        self._write_record()
        super().close(snapshot)

    def _decide(self, snapshot: Snapshot) -> list[Trial]:
        if self.promised and self._confirmed_part(snapshot, self.cells[self.promised]):
            self.promised = None
        # Cells are admitted cheapest first, so all the prices have to be known.
        if any(trial.stage == "timing" for trial in self.open.values()):
            return []
        self._note_progress(snapshot)
        self._give_up_rounds(snapshot)
        admitted = [] if self.given_up else self._admit_cells(snapshot)
        return admitted + super()._decide(snapshot)

    def _admit_cells(self, snapshot: Snapshot) -> list[Trial]:
        admitted = []
        candidates = [cell for name, cell in self.waiting.items() if name not in self.full]
        for cell in admission_order(candidates, lambda cell: self._forecast(snapshot, cell.trials, alone=True)):
            if self._affords(snapshot, cell.trials):
                self.cells[cell.name] = self.waiting.pop(cell.name)
                admitted += self._ask(cell.trials)
            else:
                self.needs[cell.name] = self._forecast(snapshot, cell.trials, alone=True)
        if admitted:
            self._write_record()
        return admitted

    def _affords(self, snapshot: Snapshot, trials: list[Trial]) -> bool:
        return not self.given_up and self._forecast(snapshot, trials) <= self._time_until(ADD_UNTIL)

    def _give_up_rounds(self, snapshot: Snapshot) -> None:
        """If the run has fallen behind, withdraw the latest trials that have yet to finish an epoch."""
        while self._forecast(snapshot, []) > self._time_until(KEEP_UNTIL):
            latest = [cell.trials[-1] for cell in self.cells.values() if len(cell.trials) > 1]
            spare = [trial for trial in latest if trial.id in self.open and not snapshot.history(trial).epochs]
            if not spare:
                return
            self.given_up = True
            for trial in spare:
                del self.open[trial.id]
                self.cells[trial.cell] = replace(self.cells[trial.cell], trials=self.cells[trial.cell].trials[:-1])
            self._write_record()

    def _note_progress(self, snapshot: Snapshot) -> None:
        """Trials start in the order in which they were asked for, so the first open ones are running."""
        running = list(self.open.values())[: self.slots]
        self.began = {
            trial.id: self.began.get(trial.id, (len(snapshot.history(trial).epochs), self.clock.now()))
            for trial in running
        }

    def _forecast(self, snapshot: Snapshot, added: list[Trial], *, alone: bool = False) -> float:
        """Return the seconds until `added` and, unless it is `alone`, all open work have ended and been confirmed."""
        cells = self.cells | self.waiting
        trials = added if alone else [*self.open.values(), *added]
        names = {trial.cell for trial in trials if trial.stage == "search"}
        if not alone:
            names |= {name for name, cell in self.cells.items() if self.followed.get(name) != len(cell.trials)}
        prices = {name: self._price(snapshot, cells[name]) or Price(0, 0) for name in names | {t.cell for t in trials}}
        queued = []
        for trial in trials:
            seconds = self._seconds(snapshot, cells[trial.cell], trial, prices[trial.cell])
            queued += [(trial.cell, seconds)] * self.widths.get(trial.cell, 1)
        later: dict[str, Sequence[float]] = {}
        for name in names:
            trial = cells[name].trials[0]
            epochs = 0 if trial.deterministic else trial.epochs(self.record.max_epochs)
            seeds = self.record.seeds_for(trial)
            # In a full pack an epoch takes little of its worker's time, but no seed ends sooner than it would alone.
            unpacked = Price(self.timed.get(name, 0.0) if self.seats > self.slots else 0.0, self.test_epochs)
            seconds = max(prices[name].confirming(epochs), unpacked.confirming(epochs) / max(seeds, 1))
            later[name] = [seconds] * seeds * self.widths.get(name, 1)
        return finish_time(queued, later, self.slots)

    def _seconds(self, snapshot: Snapshot, cell: Cell, trial: Trial, price: Price) -> float:
        """Return the seconds that a trial still needs."""
        record = self.record
        done = len(snapshot.history(trial).epochs)
        most = trial.epochs(record.max_epochs)
        if trial.stage == "confirm":
            seconds = price.confirming(0 if trial.deterministic else most - done)
        else:
            passing = survival(len(cell.trials), record.reduction_factor, in_rounds=True)
            passing = passing if trial.stage == "search" else 1.0
            seconds = price.training(epochs_ahead(done, most, record.rungs, passing))
        if trial.id in self.began:
            epochs, since = self.began[trial.id]
            in_this_epoch = self.clock.now() - since - (done - epochs) * price.epoch_seconds
            seconds -= min(max(in_this_epoch, 0), price.epoch_seconds)
        return max(seconds, 0)

    def _price(self, snapshot: Snapshot, cell: Cell) -> Price | None:
        """Price a cell by its latest epochs, or by its timed steps if it has run none."""
        seconds = [record.seconds for trial in cell.trials[-8:] for record in snapshot.history(trial).epochs]
        if seconds:
            return Price(median(seconds), self.test_epochs)
        return Price(self.timed[cell.name], self.test_epochs) if cell.name in self.timed else None

    def _time_until(self, share: float) -> float:
        """Return the seconds that trials have, if the run is to end at a share of the budget."""
        trials = sum(len(cell.trials) + self.record.seeds for cell in self.cells.values())
        return share * self.budget - closing_seconds(trials) - self.clock.now()

    def _confirmed_part(self, snapshot: Snapshot, cell: Cell) -> Cell | None:
        """Return the cell with as many of its trials as have ended and have a winner with a test score."""
        ended = [trial for trial in cell.trials if snapshot.outcome(trial)]
        for count in range(len(ended), 0, -1):
            part = replace(cell, trials=ended[:count])
            seeds = snapshot.confirmations(part)
            snapshot.histories.update(self.read([trial for trial in seeds if trial.id not in snapshot.histories]))
            outcomes = [snapshot.outcome(trial) for trial in seeds]
            if all(outcomes):  # also a cell whose trials failed, which the user has to hear of
                return part
            if outcomes[0]:
                got = outcomes.index(None)
                trials = [replace(t, most_seeds=got) if t.id == seeds[0].repeats else t for t in part.trials]
                return replace(part, trials=trials)
        return None

    def _left_out(self) -> dict[str, float | None]:
        return {name: self.needs.get(name) for name in self.order if name in self.waiting}

    def _write_record(self) -> None:
        super()._write_record()
        self.record = replace(self.record, left_out=self._left_out())
