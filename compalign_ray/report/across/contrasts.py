"""Test pairs of cells over the tasks. An axis's effect is the mean of several pairs, and is tested in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from compalign_ray.report.across.claims import MIN_TASKS, on_tasks_like_these, on_these_tasks
from compalign_ray.report.effects import AxisPairs
from compalign_ray.report.findings import Comparison, corrected
from compalign_ray.report.results import Results
from compalign_ray.report.statistics import Difference


@dataclass(frozen=True)
class Contrast:
    """One cell against another, or one value of an axis against another, over the tasks that have both."""

    matched: AxisPairs
    by_task: dict[str, Comparison]
    """It holds the tasks on which the difference can be tested or, if there is none, those that have the scores."""
    these: Comparison
    like_these: Comparison
    """It has no test where the tasks are too few."""

    @property
    def title(self) -> str:
        axis = f"{self.matched.axis}: " if self.matched.axis else ""
        return f"{axis}{self.matched.value} against {self.matched.baseline}"

    @property
    def record(self) -> tuple[int, int, int] | None:
        """The wins, ties and losses. A tie is a task on which the difference is not resolved."""
        if not self.these.difference:
            return None
        resolved = [comparison.better for comparison in self.by_task.values() if comparison.resolved]
        return resolved.count(True), len(self.by_task) - len(resolved), resolved.count(False)


def cell_pair(cell: str, other: str) -> AxisPairs:
    """Return two cells as a pair that belongs to no axis."""
    return AxisPairs("", cell, other, [(cell, other)])


def contrasts(family: Sequence[AxisPairs], tasks: Mapping[str, Results]) -> list[Contrast]:
    """Test those of `family` that have scores. Holm's correction is over all of it, for each claim and on each task."""
    on_tasks = {name: _family_on_task(family, results) for name, results in tasks.items()}
    scored, these, like_these = [], [], []
    for place, matched in enumerate(family):
        by_task = {name: found[place] for name, found in on_tasks.items() if place in found}
        by_task = {name: comparison for name, comparison in by_task.items() if comparison.difference} or by_task
        if not by_task:
            continue
        tests = [comparison.difference for comparison in by_task.values() if comparison.difference]
        about = matched.value, matched.baseline, fmean(comparison.delta for comparison in by_task.values())
        scored.append((matched, by_task))
        these.append(Comparison(*about, on_these_tasks(tests) if tests else None))
        like_these.append(Comparison(*about, on_tasks_like_these(tests) if len(tests) >= MIN_TASKS else None))
    claims = corrected(these, len(family)), corrected(like_these, len(family))
    return [Contrast(*subject, *both) for subject, *both in zip(scored, *claims, strict=True)]


def _family_on_task(family: Sequence[AxisPairs], results: Results) -> dict[int, Comparison]:
    """Return the comparisons that a task has scores for, by their places in `family`."""
    cells = results.snapshot.cells.keys()
    planned = sum(any(cells >= set(pair) for pair in matched.pairs) for matched in family)
    found = {place: one for place, matched in enumerate(family) if (one := _on_task(matched, results))}
    return dict(zip(found, corrected(list(found.values()), planned), strict=True))


def _on_task(matched: AxisPairs, results: Results) -> Comparison | None:
    tested = results.findings.tested
    pairs = [(tested[a].runs, tested[b].runs) for a, b in matched.pairs if a in tested and b in tested]
    if not pairs:
        return None
    testable = [(a, b) for a, b in pairs if a.testable and b.testable]
    delta = fmean(a.mean - b.mean for a, b in testable or pairs)
    return Comparison(matched.value, matched.baseline, delta, Difference.over_pairs(testable) if testable else None)
