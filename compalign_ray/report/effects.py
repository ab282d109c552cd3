"""What matters in the grid: the average effect of each value of each axis."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from compalign_ray.report.runs import Tested
from compalign_ray.report.statistics import Difference
from compalign_ray.store.records import DERIVED, PlanRecord, label


@dataclass(frozen=True)
class Effect:
    """The mean difference over all pairs of cells that have `value` and `baseline`, and are otherwise alike."""

    axis: str
    value: str
    baseline: str
    pairs: int
    difference: Difference


def _alike(one: dict[str, Any], other: dict[str, Any], axis: str) -> bool:
    """Say whether two cells agree in the other axes that both have. A model without views is like one with any."""
    return all(one[name] == other[name] for name in one.keys() & other.keys() - {axis})


def _effect(axis: str, changed: list[Tested], baseline: list[Tested]) -> Effect | None:
    pairs = [(a, b) for a in changed for b in baseline if _alike(a.cell.values, b.cell.values, axis)]
    if not pairs:
        return None
    counts = Counter(a.runs for a, _ in pairs)
    counts.subtract(b.runs for _, b in pairs)
    difference = Difference.of([(runs, count / len(pairs)) for runs, count in counts.items()])
    return Effect(
        axis, label(changed[0].cell.values[axis]), label(baseline[0].cell.values[axis]), len(pairs), difference
    )


def axis_effects(plan: PlanRecord, tested: dict[str, Tested]) -> list[Effect]:
    """Compare each value of an axis with the first value that it can be paired with."""
    in_order = (tested[cell.name] for cell in plan.cells if cell.name in tested)
    usable = [result for result in in_order if result.runs.testable and result.cell.values.get("model") not in DERIVED]
    effects = []
    for axis in plan.grid:
        by_value: dict[str, list[Tested]] = {}
        for result in usable:
            if axis in result.cell.values:
                by_value.setdefault(label(result.cell.values[axis]), []).append(result)
        sides = list(by_value.values())
        for place, side in enumerate(sides):
            candidates = (_effect(axis, side, earlier) for earlier in sides[:place])
            if effect := next(filter(None, candidates), None):
                effects.append(effect)
    return effects
