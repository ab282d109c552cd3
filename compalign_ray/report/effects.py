"""What matters in the grid: the average effect of each value of each axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from compalign_ray.report.runs import Tested
from compalign_ray.report.statistics import Difference
from compalign_ray.store.records import DERIVED, Cell, PlanRecord, label


@dataclass(frozen=True)
class AxisPairs:
    """The pairs of cells, by name, of which one has `value` and the other `baseline`, and which are otherwise alike."""

    axis: str
    value: str
    baseline: str
    pairs: list[tuple[str, str]]


@dataclass(frozen=True)
class Effect:
    """The mean difference over all pairs of cells that have `value` and `baseline`, and are otherwise alike."""

    axis: str
    value: str
    baseline: str
    pairs: int
    difference: Difference

    @property
    def leaves_out_zero(self) -> bool:
        low, high = self.difference.interval
        return low > 0 or high < 0


def _alike(one: dict[str, Any], other: dict[str, Any], axis: str) -> bool:
    """Say whether two cells agree in the other axes that both have. A model without views is like one with any."""
    return all(one[name] == other[name] for name in one.keys() & other.keys() - {axis})


def axis_pairs(grid: Sequence[str], cells: Sequence[Cell]) -> list[AxisPairs]:
    """Pair each value of an axis with the first value that it can be paired with."""
    found = []
    for axis in grid:
        by_value: dict[str, list[Cell]] = {}
        for cell in cells:
            if axis in cell.values and cell.values.get("model") not in DERIVED:
                by_value.setdefault(label(cell.values[axis]), []).append(cell)
        values = list(by_value)
        for place, value in enumerate(values):
            for baseline in values[:place]:
                candidates = product(by_value[value], by_value[baseline])
                if pairs := [(a.name, b.name) for a, b in candidates if _alike(a.values, b.values, axis)]:
                    found.append(AxisPairs(axis, value, baseline, pairs))
                    break
    return found


def _effect(matched: AxisPairs, tested: dict[str, Tested]) -> Effect:
    difference = Difference.over_pairs([(tested[a].runs, tested[b].runs) for a, b in matched.pairs])
    return Effect(matched.axis, matched.value, matched.baseline, len(matched.pairs), difference)


def axis_effects(plan: PlanRecord, tested: dict[str, Tested]) -> list[Effect]:
    usable = [cell for cell in plan.cells if cell.name in tested and tested[cell.name].runs.testable]
    return [_effect(matched, tested) for matched in axis_pairs(plan.grid, usable)]
