"""Choose the best cell within a limit of time or of size. No test score has a say."""

from dataclasses import dataclass
from numbers import Real

from compalign_ray.errors import InputError
from compalign_ray.report.numbers import size_text, time_text
from compalign_ray.report.ranking import Cost, cost_of, has_collapsed, ranked_cells
from compalign_ray.store.records import STUDENT, Cell
from compalign_ray.store.snapshot import Snapshot

MEGABYTE = 1_000_000


@dataclass(frozen=True)
class CostLimits:
    """The most milliseconds for a text, and the most megabytes. None is no limit."""

    ms: float | None = None
    mb: float | None = None

    def __post_init__(self) -> None:
        for option, value in self.given.items():
            if isinstance(value, bool) or not (isinstance(value, Real) and float(value) > 0):
                raise InputError(f"{option} is {value!r}. Give a number above 0.")

    @property
    def given(self) -> dict[str, float]:
        """The limits that are set, by their options."""
        return {option: value for option, value in (("--max-ms", self.ms), ("--max-mb", self.mb)) if value is not None}

    def allows_size(self, size: int | None) -> bool:
        return self.mb is None or (size is not None and size <= self.mb * MEGABYTE)

    def allows(self, cost: Cost) -> bool:
        is_fast = self.ms is None or (cost.predict_ms is not None and cost.predict_ms <= self.ms)
        return is_fast and self.allows_size(cost.model_bytes)


NO_LIMITS = CostLimits()


def best_within(snapshot: Snapshot, limits: CostLimits) -> Cell:
    """Return the first cell of the ranking that keeps to the limits, or raise an InputError that names the nearest."""
    costs = {cell.name: cost_of(snapshot, cell) for cell in ranked_cells(snapshot) if not has_collapsed(snapshot, cell)}
    for name, cost in costs.items():
        if limits.allows(cost):
            return snapshot.cells[name]
    options = " ".join(f"{option} {value:g}" for option, value in limits.given.items())
    measured = {name: cost for name, cost in costs.items() if None not in (cost.predict_ms, cost.model_bytes)}
    if not measured:
        raise InputError(
            f"{options}: the study has not recorded the speed and the size of any usable model. Run it to its end with "
            "confirm.seeds of 1 or more, or choose with --cell."
        )

    def excess(name: str) -> float:
        cost = measured[name]
        time = (cost.predict_ms or 0) / limits.ms if limits.ms else 0
        return max(time, (cost.model_bytes or 0) / (limits.mb * MEGABYTE) if limits.mb else 0)

    nearest = min(measured, key=excess)
    more = "" if STUDENT in snapshot.cells else ", or run the study with `confirm: {student: true}` for a small model"
    raise InputError(
        f"{options}: no cell is within that. The nearest is {nearest}, which takes "
        f"{time_text(measured[nearest].predict_ms)} a text and {size_text(measured[nearest].model_bytes)}. "
        f"Raise the limit{more}."
    )
