"""The plan that gives every cell one more trial, round after round."""

from collections.abc import Mapping
from dataclasses import replace

from compalign_ray.search.draws import Draws
from compalign_ray.search.plan import Plan
from compalign_ray.store.records import Cell, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot


def next_round(cells: Mapping[str, Cell], upcoming: Mapping[str, Trial]) -> list[Trial]:
    """Return the upcoming trials of those of the cells that have the fewest."""
    fewest = min((len(cells[name].trials) for name in upcoming), default=0)
    return [trial for name, trial in upcoming.items() if len(cells[name].trials) == fewest]


class RoundsPlan(Plan):
    """Grows each cell until it has its `most` trials, drawing each as late as keeps the workers busy."""

    def __init__(
        self, whole: PlanRecord, draws: dict[str, Draws], earlier: dict[str, list[Trial]], most: dict[str, int]
    ) -> None:
        """`whole` has every cell of the space, and `earlier` has the trials that each cell starts with."""
        super().__init__(whole)
        self.draws = draws
        self.most = most
        self.cells = {
            cell.name: replace(cell, trials=draws[cell.name].first(earlier.get(cell.name, []))) for cell in whole.cells
        }
        self.order = list(self.cells)
        self.upcoming: dict[str, Trial] = {}
        """The trial that each cell would get in the next round."""
        self.full: set[str] = set()
        """The cells that get no further search trial."""
        self.open: dict[str, Trial] = {}
        """The trials that have been asked for and have not ended, in that order."""
        self.followed: dict[str, int] = {}
        """For each cell, how many trials it had when its winner's confirmations were asked for."""
        self.started = False
        self._write_record()

    def first(self, snapshot: Snapshot) -> list[Trial]:
        return self._ask([trial for cell in self.cells.values() for trial in cell.trials])

    def start(self, snapshot: Snapshot, unencoded: dict[str, float | None]) -> list[Trial]:
        self.started = True
        return self._decide(snapshot)

    def after(self, snapshot: Snapshot, ended: Trial) -> list[Trial]:
        self.open.pop(ended.id, None)
        if self.started:
            return self._decide(snapshot)
        return self._followers(snapshot, [ended.cell] if self._is_full(ended.cell) else [])

    def review(self, snapshot: Snapshot) -> list[Trial]:
        return self._decide(snapshot)

    def may_grow(self) -> bool:
        return bool(self.open) or not (self.started or all(map(self._is_full, self.cells)))

    def _decide(self, snapshot: Snapshot) -> list[Trial]:
        wanted: list[Trial] = []
        # One more than can run, so that a worker finds its next trial waiting and a pack can grow.
        while len(self.open) <= self.seats:
            self._draw_upcoming(snapshot)
            added = self._add(next_round(self.cells, self._growing()))
            if not added:
                return wanted + self._followers(snapshot, list(self.cells))
            wanted += self._ask(added)
            self._write_record()
        return wanted + self._followers(snapshot, [name for name in self.cells if self._is_full(name)])

    def _draw_upcoming(self, snapshot: Snapshot) -> None:
        for name, cell in self.cells.items():
            if not self._is_full(name) and name not in self.upcoming:
                if trial := self.draws[name].next(cell.trials, snapshot):
                    self.upcoming[name] = trial
                else:
                    self.full.add(name)

    def _growing(self) -> dict[str, Trial]:
        """Return the upcoming trial of each cell that is to get more."""
        return {name: self.upcoming[name] for name in self.cells if not self._is_full(name)}

    def _add(self, upcoming: list[Trial]) -> list[Trial]:
        for trial in upcoming:
            cell = self.cells[trial.cell]
            self.cells[trial.cell] = replace(cell, trials=[*cell.trials, self.upcoming.pop(trial.cell)])
        return upcoming

    def _is_full(self, name: str) -> bool:
        return name in self.full or len(self.cells[name].trials) >= self.most[name]

    def _followers(self, snapshot: Snapshot, names: list[str]) -> list[Trial]:
        """Ask for the confirmations of those of the cells whose trials have all ended."""
        searching = {trial.cell for trial in self.open.values() if trial.stage == "search"}
        wanted = []
        for cell in (self.cells[name] for name in names if name not in searching):
            if self.followed.get(cell.name) != len(cell.trials):
                self.followed[cell.name] = len(cell.trials)
                wanted += self._ask([trial for trial in snapshot.followers(cell) if trial.id not in self.open])
        return wanted

    def _ask(self, trials: list[Trial]) -> list[Trial]:
        self.open |= {trial.id: trial for trial in trials}
        return trials

    def _write_record(self) -> None:
        cells: list[Cell] = [self.cells[name] for name in self.order if name in self.cells]
        self.record = replace(self.record, cells=cells)
