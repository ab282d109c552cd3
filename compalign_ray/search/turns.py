"""Why a study, or one of its parts, is being run. Under a budget, each of several tasks has more than one turn."""

from dataclasses import dataclass

from compalign_ray.store.records import DERIVED, PlanRecord


@dataclass(frozen=True)
class Turn:
    """The only turn that a part has in this command."""

    @property
    def tunes(self) -> bool:
        """Whether it goes beyond each cell's first trial and confirm runs, to further trials and the student."""
        return True

    def extends(self, last: PlanRecord, budget: float) -> bool:
        """Say whether it may add to a plan that has ended, and whose space, data and code are still the same."""
        return budget > (last.budget or 0)


@dataclass(frozen=True)
class Tuning(Turn):
    """A part's last turn, once every task has had its chance to fill its cells."""

    has_new_time: bool
    """False if the study's last run has spent this budget."""

    def extends(self, last: PlanRecord, budget: float) -> bool:
        return self.has_new_time


@dataclass(frozen=True)
class Filling(Turn):
    """A turn for the cells and the seeds that a part lacks."""

    has_new_time: bool

    @property
    def tunes(self) -> bool:
        return False

    def extends(self, last: PlanRecord, budget: float) -> bool:
        return self.has_new_time and bool(gaps(last))


def gaps(record: PlanRecord) -> list[float]:
    """Return about the seconds of one training for each cell that was left out, and 0 for each that lacks seeds."""
    cells = [
        (seconds or 0.0) / max(record.seeds, 1) for name, seconds in record.left_out.items() if name not in DERIVED
    ]
    short = [cell for cell in record.cells if cell.name not in DERIVED and any(t.most_seeds for t in cell.trials)]
    return cells + [0.0] * len(short)
