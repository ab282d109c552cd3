"""What the test splits of several tasks say together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean

from compalign_ray.report.across.claims import MIN_TASKS, Claim, on_tasks_like_these, on_these_tasks, tied_over_tasks
from compalign_ray.report.across.contrasts import Contrast, cell_pair, contrasts
from compalign_ray.report.effects import axis_pairs
from compalign_ray.report.findings import Comparison
from compalign_ray.report.results import Results
from compalign_ray.report.runs import Tested
from compalign_ray.store.records import DERIVED, Cell


@dataclass(frozen=True)
class Across:
    """The findings over a study's tasks. Each is computed when it is first asked for, and is keyed by cells' names."""

    name: str
    started: Mapping[str, Results]
    """The results of each task that has started, in the space's order."""
    waiting: Sequence[str] = ()
    """The names of the other tasks."""

    @property
    def complete(self) -> bool:
        return not self.waiting and all(results.snapshot.complete for results in self.started.values())

    @cached_property
    def tasks(self) -> dict[str, Results]:
        """The tasks that have test scores."""
        return {name: results for name, results in self.started.items() if results.findings.tested}

    @cached_property
    def metrics(self) -> dict[str, str]:
        return {name: results.snapshot.plan.metric for name, results in self.tasks.items()}

    @property
    def metric(self) -> str:
        """The name of what is averaged."""
        names = set(self.metrics.values())
        return names.pop() if len(names) == 1 else "score"

    @property
    def on_metrics(self) -> list[str]:
        """The sentence that goes with any mean over different metrics, if there are several."""
        by_metric: dict[str, list[str]] = {}
        for task, metric in self.metrics.items():
            by_metric.setdefault(metric, []).append(task)
        named = "; ".join(f"{metric} on {', '.join(tasks)}" for metric, tasks in by_metric.items())
        return [f"The score is {named}. A mean counts a point of each alike."] if len(by_metric) > 1 else []

    @cached_property
    def cells(self) -> list[Cell]:
        """The cells of all tasks, in the grid's order. A cell's trials are those of one task only."""
        plans = sorted((results.snapshot.plan for results in self.started.values()), key=lambda plan: -len(plan.cells))
        cells = {cell.name: cell for plan in plans for cell in plan.cells}
        return sorted(cells.values(), key=lambda cell: cell.name in DERIVED)

    @cached_property
    def grid(self) -> list[str]:
        return list(dict.fromkeys(key for results in self.started.values() for key in results.snapshot.plan.grid))

    def scores_of(self, cell: str) -> dict[str, Tested]:
        """Return a cell's test results on each task that has them."""
        return {name: it.findings.tested[cell] for name, it in self.tasks.items() if cell in it.findings.tested}

    @cached_property
    def means(self) -> dict[str, float]:
        """The mean test score of each cell that has one on every task. Any other mean would be of easier tasks."""
        scores = {cell.name: self.scores_of(cell.name).values() for cell in self.cells}
        whole = {name: tested for name, tested in scores.items() if tested and len(tested) == len(self.tasks)}
        return {name: fmean(result.runs.mean for result in tested) for name, tested in whole.items()}

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        """The mean rank of each cell that has a mean, among those cells. Equal scores share their ranks."""
        by_task = [
            {name: round(results.findings.tested[name].runs.mean, 12) for name in self.means}
            for results in self.tasks.values()
        ]
        return {name: fmean(_rank(scores[name], list(scores.values())) for scores in by_task) for name in self.means}

    @cached_property
    def contenders(self) -> list[str]:
        """The cells that have a mean, the best first, but for those that collapsed on every task."""
        learned = [name for name in self.means if not all(it.collapsed for it in self.scores_of(name).values())]
        return sorted(learned, key=lambda name: -self.means[name])

    @cached_property
    def differences(self) -> list[Contrast]:
        """Each cell against its reference. Where a task lacks that cell and so has another, the commonest counts."""
        references: dict[str, Counter[str]] = {cell.name: Counter() for cell in self.cells}
        for results in self.started.values():
            for cell in results.snapshot.plan.cells:
                references[cell.name].update([cell.reference] if cell.reference else [])
        family = [cell_pair(name, found.most_common(1)[0][0]) for name, found in references.items() if found]
        return contrasts(family, self.tasks)

    @cached_property
    def pairs(self) -> list[Contrast]:
        """Each cell against each earlier one."""
        return contrasts([cell_pair(b.name, a.name) for a, b in combinations(self.cells, 2)], self.tasks)

    @cached_property
    def effects(self) -> list[Contrast]:
        return contrasts(axis_pairs(self.grid, self.cells), self.tasks)

    @cached_property
    def tied(self) -> dict[str, bool]:
        """Whether a cell could have the best mean on these tasks, for each cell of which that can be said."""
        return self._ties(on_these_tasks, [contrast.these for contrast in self._over_all_tasks])

    @cached_property
    def tied_like_these(self) -> dict[str, bool]:
        """The same for tasks like these. It is empty if the tasks are too few."""
        if len(self.tasks) < MIN_TASKS:
            return {}
        return self._ties(on_tasks_like_these, [contrast.like_these for contrast in self._over_all_tasks])

    @property
    def _over_all_tasks(self) -> list[Contrast]:
        return [contrast for contrast in (*self.differences, *self.pairs) if len(contrast.by_task) == len(self.tasks)]

    def _ties(self, claim: Claim, comparisons: Sequence[Comparison]) -> dict[str, bool]:
        testable = [name for name in self.means if all(it.runs.testable for it in self.scores_of(name).values())]
        rivals = [name for name in self.contenders if name in testable]
        # Without the leading cell, the best of far worse ones would count as tied for best.
        if len(testable) < 2 or rivals[:1] != self.contenders[:1]:
            return {}
        runs = [[results.findings.tested[name].runs for name in rivals] for results in self.tasks.values()]
        tied = dict.fromkeys(testable, False) | dict(zip(rivals, tied_over_tasks(runs, claim), strict=True))
        # A cell that the report calls worse than another is not the best.
        worse = [it.worse_cell for it in comparisons if it.resolved and {it.cell, it.reference} <= set(rivals)]
        return tied | dict.fromkeys(worse, False)


def _rank(score: float, scores: Sequence[float]) -> float:
    return sum(other > score for other in scores) + (scores.count(score) + 1) / 2
