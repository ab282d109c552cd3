"""The plan that spends a time limit. It decides again whenever a trial ends, and about once a second."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from compalign_ray.search.allotment import Rank, rank_of
from compalign_ray.search.clock import Clock, OutOfTime
from compalign_ray.search.confirmed import confirmed_part
from compalign_ray.search.draws import Draws
from compalign_ray.search.forecast import Job, Workload, closing_seconds, scoring_epochs
from compalign_ray.search.next_trials import Limits, NextTrials, timing_of
from compalign_ray.search.outlook import Outlook
from compalign_ray.search.pricing import Prices
from compalign_ray.search.rounds import RoundsPlan
from compalign_ray.store.records import Cell, History, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot

MAX_ROUNDS = 1000
CHALLENGE_UNTIL = 0.95
ADD_UNTIL = 0.98
KEEP_UNTIL = 1.01
STOP_AT = 1.025
"""These are shares of the budget, at which the report would be written. A run that would end before the first gets
challengers. Work is added if it would end by the second, and given up if it would end after the third.
At the fourth, trials are stopped."""
ENCODING_SHARE = 0.7
"""The most of the time left that the encoding stage may take."""
CONTROL_MARGIN = 2
"""The first control is priced from a sample of its rows, and can take this many times as long."""
REVIEW_SECONDS = 0.5


@dataclass(frozen=True)
class Setting:
    """What a budget's plan has to know of its study."""

    clock: Clock
    examples: dict[str, int]
    """The size of each split."""
    read: Callable[[Sequence[Trial]], dict[str, History]]
    """Gets histories from the store."""
    finished: Collection[str] = ()
    """The ids of the trials that earlier runs have ended, which are never given up."""
    fold: int | None = None
    start_seconds: float = 0.0
    """How long the executor takes to start on an idle machine."""
    reserved_seconds: float = 0.0
    """The time to leave for the student. The controls, the promising cells and confirm runs may use it."""
    tunes: bool = True
    """Whether a cell may get further search trials."""

    @property
    def is_later_fold(self) -> bool:
        """Whether earlier folds have run its cells. Each is lost unless it runs here too, so all count as promising."""
        return (self.fold or 1) > 1


class BudgetPlan(RoundsPlan):
    """`NextTrials` chooses what to add. This keeps the cells, and gives up what has fallen behind."""

    def __init__(
        self, whole: PlanRecord, draws: dict[str, Draws], earlier: dict[str, list[Trial]], setting: Setting
    ) -> None:
        self.waiting: dict[str, Cell] = {}
        """The cells that have not been started."""
        self.needs: dict[str, float | None] = {}
        """What each of them would add to the run, in seconds."""
        super().__init__(whole, draws, earlier, dict.fromkeys(draws, MAX_ROUNDS))
        self.budget = whole.budget or 0.0
        self.setting = setting
        self.clock = setting.clock
        self.prices = Prices(scoring_epochs(setting.examples), self.clock.slowness())
        latest = Rank.PROMISING if setting.is_later_fold else Rank.OTHER
        self.ranks = {
            name: min(rank_of(cell.trials[0].params, is_reference=cell.reference is None), latest)
            for name, cell in self.cells.items()
        }
        self.blocked: set[str] = set()
        """The cells whose views there was no time to encode."""
        self.promised: str | None = None
        """The control that the budget was accepted for, until it is confirmed. The run does not stop before that."""
        self.reserved: dict[str, int] = {}
        """How many confirm runs each cell had time for when a search trial was last added."""
        self.secured: dict[str, int] = {}
        """The most confirm runs that any winner of each cell has been given."""
        self.first_timings: set[str] = set()
        """The timings that every decision waits for. Ordinary cells are timed only once there is time for them."""
        self.challengers: set[str] = set()
        self.stopping: list[float] = []
        """For each trial that was given up while it ran, the time at which its epoch should end."""
        self.reviewed = (-math.inf, 0)
        """The time of the last decision, and the seats that there were."""
        for name in self.order:
            if name not in earlier:
                cell = self.cells.pop(name)
                first = replace(cell.trials[0], counts_as_seed=not cell.trials[0].deterministic)
                self.waiting[name] = replace(cell, trials=[first])
        self._write_record()

    def admit(self, name: str, epoch_seconds: float) -> None:
        """Start a control that has been priced already, and see it through even if time runs out."""
        self.promised = name
        self.prices.timed[name] = epoch_seconds
        self.cells[name] = self.waiting.pop(name)
        self._write_record()

    def encoding_seconds(self) -> float:
        """The workers that train start only afterwards, and have to fit the control that is promised."""
        starting = self.clock.slowness() * self.setting.start_seconds
        control = CONTROL_MARGIN * sum(self.prices.timed.values())
        return ENCODING_SHARE * (self._time_until(ADD_UNTIL) - starting - control)

    def start(self, snapshot: Snapshot, unencoded: dict[str, float | None]) -> list[Trial]:
        unpriced = []
        for name, cell in (self.cells | self.waiting).items():
            trial = cell.trials[0]
            frozen = [view for view in self.draws[name].views if f"encoder {view}" not in trial.inputs]
            self.prices.remember(snapshot, cell.trials[-8:])
            if lacking := [unencoded[view] for view in frozen if view in unencoded]:
                self.blocked.add(name)
                self.needs[name] = lacking[0] and lacking[0] / ENCODING_SHARE
            elif not self.prices.knows(name) and (name in self.cells or self.ranks[name] < Rank.OTHER):
                unpriced.append(timing_of(trial))
        self.full |= self.blocked
        self.open = {key: trial for key, trial in self.open.items() if trial.cell not in self.blocked}
        self.first_timings = {trial.id for trial in unpriced}
        return self._ask(unpriced) + super().start(snapshot, unencoded)

    def priced(self, snapshot: Snapshot, timing: Trial, epoch_seconds: float) -> list[Trial]:
        self.prices.timed[timing.cell] = epoch_seconds
        return self.after(snapshot, timing)

    def review(self, snapshot: Snapshot) -> list[Trial]:
        when, seats = self.reviewed
        return self._decide(snapshot) if seats != self.seats or self.clock.now() >= when + REVIEW_SECONDS else []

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
        """Cut each cell back to what is confirmed."""
        outlook = self._outlook(snapshot)
        unconfirmed = []
        for name, cell in list(self.cells.items()):
            if part := confirmed_part(snapshot, cell, self.setting.read, self.setting.finished):
                self.cells[name] = part
                unconfirmed += [name] if any(map(snapshot.outcome, cell.trials[len(part.trials) :])) else []
            else:
                self._send_back(name)
        for name in filter(self.prices.knows, self.waiting.keys() - self.blocked):
            self.needs[name] = outlook.first_claim(self.waiting[name], self.ranks[name]).seconds
        self._write_record()
        self.record = replace(self.record, unconfirmed=unconfirmed)
        super().close(snapshot)

    def _decide(self, snapshot: Snapshot) -> list[Trial]:
        self.reviewed = (self.clock.now(), self.seats)
        wanted = self._keep_promise(snapshot)
        if self.first_timings & self.open.keys():
            return wanted
        self._watch(snapshot)
        while late := self._next_to_give_up(self._outlook(snapshot)):
            self._give_up(late)
        while len(self.open) <= self.seats and (chosen := self._choose(snapshot)):
            wanted += self._ask(chosen)
        self._watch(snapshot)
        return wanted

    def _keep_promise(self, snapshot: Snapshot) -> list[Trial]:
        outlook = self._outlook(snapshot)
        due = outlook.due(self.cells[self.promised]) if self.promised else None
        if due is not None and all(map(snapshot.outcome, due)):
            self.promised = None
        return self._ask([trial for trial in due or () if not outlook.is_asked(trial)])

    def _watch(self, snapshot: Snapshot) -> None:
        """Trials start in the order in which they were asked for, so the first open ones are running."""
        self.prices.watch(snapshot, list(self.open.values())[: self.seats], self.slots, self.clock.now())

    def _choose(self, snapshot: Snapshot) -> list[Trial]:
        """Return the next trials, having put the search trials among them into their cells."""
        self._draw_upcoming(snapshot)
        outlook = self._outlook(snapshot)
        cells = self._unblocked(self.cells)
        for name, cell in cells.items():
            asked = sum(trial.stage == "confirm" and outlook.is_asked(trial) for trial in outlook.due(cell) or ())
            self.secured[name] = max(self.secured.get(name, 0), asked)
        reserved = self.setting.reserved_seconds
        challenge, add, keep, stop = map(self._time_until, (CHALLENGE_UNTIL, ADD_UNTIL, KEEP_UNTIL, STOP_AT))
        choice = NextTrials(
            outlook=outlook,
            under_way=self._under_way(outlook),
            limits=Limits(challenge - reserved, add - reserved, keep, stop, reserved),
            seats=self.seats,
            cells=cells,
            waiting=self._unblocked(self.waiting),
            upcoming=self._growing() if self.setting.tunes else {},
            ranks=self.ranks,
            secured=self.secured,
            dev_examples=self.setting.examples["dev"],
        )
        # A cell that only just fits one fold would hardly fit them all.
        chosen = choice.planned() or ([] if self.setting.fold else choice.long_shot())
        if not chosen and (challenger := choice.challenger()):
            self.challengers.add(challenger.id)
            chosen = [challenger]
        if searching := [trial for trial in chosen if trial.stage == "search"]:
            further = self._add([trial for trial in searching if trial.cell in self.cells])
            self.reserved = choice.allotment.seeds | {trial.cell: self.record.seeds for trial in further}
            for name in [trial.cell for trial in searching if trial.cell in self.waiting]:
                self.cells[name] = self.waiting.pop(name)
            self._write_record()
        return chosen

    def _next_to_give_up(self, outlook: Outlook) -> Trial | None:
        """Return a trial that cannot end in time or, if the confirm runs no longer fit, the latest further trial."""
        trials = [t for t in self.open.values() if t.cell != self.promised and t.id not in self.setting.finished]
        stop = self._time_until(STOP_AT)
        for trial in trials:
            if trial.stage != "audit" and self.prices.has_epochs(trial.cell) and outlook.seconds(trial) > stop:
                return trial
        further = [t for t in trials if t.stage == "search" and t.id != self.cells[t.cell].trials[0].id]
        if not further:
            return None
        cells = self._unblocked(self.cells)
        seeds = {name: outlook.seeds(cell)[: self.reserved.get(name)] for name, cell in cells.items()}
        keep = self._time_until(KEEP_UNTIL) - self.setting.reserved_seconds
        is_behind = self._under_way(outlook).plus(later=seeds).seconds() > keep
        return further[-1] if is_behind else None

    def _give_up(self, trial: Trial) -> None:
        del self.open[trial.id]
        if trial.id in self.prices.running:
            epoch_seconds = self.prices.of(trial).epoch_seconds
            self.stopping.append(self.clock.now() + epoch_seconds - self.prices.spent_on_epoch(trial))
        cell = self.cells[trial.cell]
        if trial.stage == "confirm":
            self.secured.pop(cell.name, None)
        elif others := [other for other in cell.trials if other.id != trial.id]:
            self.cells[cell.name] = replace(cell, trials=others)
        else:
            self._send_back(cell.name)
        self._write_record()

    def _under_way(self, outlook: Outlook) -> Workload:
        latest, now = max(self._time_until(STOP_AT), 0.0), self.clock.now()
        self.stopping = [end for end in self.stopping if end > now]
        jobs = [Job("", end - now) for end in self.stopping]
        for trial in self.open.values():
            is_awaited = trial.stage == "search" and trial.id not in self.challengers
            jobs.append(Job(trial.cell, min(outlook.seconds(trial), latest), is_awaited))
        return Workload(self.slots, jobs, widths=self.widths)

    def _unblocked(self, cells: dict[str, Cell]) -> dict[str, Cell]:
        return {name: cell for name, cell in cells.items() if name not in self.blocked}

    def _send_back(self, name: str) -> None:
        cell = self.cells.pop(name)
        self.waiting[name] = replace(cell, trials=cell.trials[:1])

    def _outlook(self, snapshot: Snapshot) -> Outlook:
        return Outlook(snapshot, self.prices, self.open, self.challengers, is_packed=self.seats > self.slots)

    def _time_until(self, share: float) -> float:
        """Return the seconds that trials have, if the run is to end at a share of the budget."""
        trials = sum(len(cell.trials) + self.record.seeds for cell in self.cells.values())
        return share * self.budget - self.clock.slowness() * closing_seconds(trials) - self.clock.now()

    def _write_record(self) -> None:
        super()._write_record()
        left_out = {name: self.needs.get(name) for name in self.order if name in self.waiting}
        self.record = replace(self.record, left_out=left_out)
