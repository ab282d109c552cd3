"""What the test split says: each cell against its reference, and the cells that could be the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from compalign_ray.errors import InputError
from compalign_ray.report.majority import Majority, majority_of
from compalign_ray.report.ranking import cost_of, ranked_cells
from compalign_ray.report.runs import Tested, is_grouped, read_tested
from compalign_ray.report.statistics import ALPHA, MIN_SEEDS, Difference, holm
from compalign_ray.report.ties import tied_for_best
from compalign_ray.store.records import Cell, PlanRecord
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study

FEW_GROUPS = 20
AS_FAST = 1.2
"""Times within this factor of each other count as equal, since a timing varies by as much."""


@dataclass(frozen=True)
class Comparison:
    cell: str
    reference: str
    delta: float
    difference: Difference | None = None
    """The test of the difference, or None if there are too few seeds."""
    p_adjusted: float | None = None
    alpha: float = ALPHA
    """The level that the uncorrected p has to be below, for the corrected one to be resolved."""

    @property
    def resolved(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted < ALPHA

    @property
    def better(self) -> bool:
        """Whether the cell scored better than its reference."""
        return self.delta > 0

    @property
    def worse_cell(self) -> str:
        return self.reference if self.better else self.cell

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.difference.interval if self.difference else None

    @property
    def needed(self) -> float | None:
        """The smallest difference that would have been resolved, if this one was tested and is not."""
        return self.difference.margin(self.alpha) if self.difference and not self.resolved else None


@dataclass(frozen=True)
class Findings:
    """The keys of each mapping are the names of cells."""

    tested: dict[str, Tested] = field(default_factory=dict)
    """The cells that have test scores, the recommended one first."""
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    tied: dict[str, bool] = field(default_factory=dict)
    """Whether a cell is tied for best, for each cell that has seeds enough to say."""
    notes: list[str] = field(default_factory=list)
    """What a reader has to know about the intervals."""
    majority: Majority | None = None

    @property
    def tied_cells(self) -> list[Cell]:
        return [result.cell for name, result in self.tested.items() if self.tied.get(name)]


NO_FINDINGS = Findings()


def find(study: Study, snapshot: Snapshot) -> Findings:
    """Read the confirm runs' predictions, and make every test."""
    ranked = ranked_cells(snapshot)
    tested = read_tested(study, snapshot, ranked)
    comparisons = _compare(snapshot.plan, tested)
    if not tested:
        return Findings()
    tied = dict.fromkeys(tested, True) if len(ranked) == 1 else _ties(tested, comparisons)
    tied |= {name: False for name in tied if tested[name].collapsed}
    notes = _group_notes(tested) if is_grouped(study, snapshot) else []
    return Findings(tested, comparisons, tied, notes, _majority(snapshot.plan, tested))


def find_alone(study: Study, snapshot: Snapshot, cell: Cell) -> Findings:
    """Read one cell's predictions, and compare it with no other cell."""
    tested = read_tested(study, snapshot, [cell])
    return Findings(tested, majority=_majority(snapshot.plan, tested)) if tested else Findings()


def _majority(plan: PlanRecord, tested: dict[str, Tested]) -> Majority | None:
    return majority_of(next(iter(tested.values())).runs.labels, plan.metric, plan.labels)


def _compare(plan: PlanRecord, tested: dict[str, Tested]) -> dict[str, Comparison]:
    """Compare each cell with its reference, where both have test scores."""
    references = {c.name: str(c.reference) for c in plan.cells if c.name in tested and c.reference in tested}
    comparisons = []
    for name, reference in references.items():
        cell_runs, other = tested[name].runs, tested[reference].runs
        difference = Difference.between(cell_runs, other) if cell_runs.testable and other.testable else None
        comparisons.append(Comparison(name, reference, cell_runs.mean - other.mean, difference))
    planned = sum(cell.reference is not None for cell in plan.cells)
    return dict(zip(references, corrected(comparisons, planned), strict=True))


def corrected(comparisons: Sequence[Comparison], planned: int) -> list[Comparison]:
    """Give Holm's correction to each comparison that has a test.

    All the `planned` comparisons count, so that a look in mid-run is no more generous than the last.
    """
    ps = [comparison.difference.p if comparison.difference else 1.0 for comparison in comparisons]
    adjusted = holm(ps + [1.0] * (planned - len(ps)))
    alpha = ALPHA / max(planned - sum(p < ALPHA for p in adjusted), 1)
    return [
        replace(comparison, p_adjusted=p, alpha=alpha) if comparison.difference else comparison
        for comparison, p in zip(comparisons, adjusted, strict=False)
    ]


def _ties(tested: dict[str, Tested], comparisons: dict[str, Comparison]) -> dict[str, bool]:
    testable = {name: result.runs for name, result in tested.items() if result.runs.testable}
    # Without the recommended cell, which is the first, the best of far worse ones would count as tied for best.
    if len(testable) < 2 or next(iter(tested)) not in testable:
        return {}
    rivals = {name: runs for name, runs in testable.items() if not tested[name].collapsed}
    tied = dict.fromkeys(testable, False) | dict(zip(rivals, tied_for_best(list(rivals.values())), strict=True))
    # Holm's later steps resolve a little more, and a cell that the report calls worse than another is not the best.
    for comparison in comparisons.values():
        if comparison.resolved and {comparison.cell, comparison.reference} <= rivals.keys():
            tied[comparison.worse_cell] = False
    return tied


def _group_notes(tested: dict[str, Tested]) -> list[str]:
    runs = next(iter(tested.values())).runs
    if runs.groups is None:
        return [
            "The study does not hold the groups of its test rows, so intervals count the rows as independent and may "
            "be too narrow. Repeat its `run` command, which stores them and trains nothing again."
        ]
    count = len(runs.unit_sizes)
    if count == 1:
        return ["All test rows are in one group, so no difference can be tested. Set task.folds, or give a test file."]
    if count < FEW_GROUPS:
        return [f"The test rows are in only {count} groups, so intervals are wide and rough."]
    return []


def fastest_tied(snapshot: Snapshot, findings: Findings) -> Cell | None:
    """Return the fastest cell of those tied for best, if any was timed. Of equally fast ones, it is the best on dev."""
    times = {cell.name: ms for cell in findings.tied_cells if (ms := cost_of(snapshot, cell).predict_ms) is not None}
    if not times:
        return None
    limit = AS_FAST * min(times.values())
    return next(findings.tested[name].cell for name, ms in times.items() if ms <= limit)


def cheapest_cell(study: Study, snapshot: Snapshot) -> Cell:
    """Return the cell that `export --cheapest` takes, or raise an InputError that says why there is none."""
    findings = find(study, snapshot)
    if not findings.tied:
        raise InputError(
            f"--cheapest: the study cannot say yet which cells are tied for best. Run it to its end with confirm.seeds "
            f"of {MIN_SEEDS} or more, or choose with --cell."
        )
    if not findings.tied_cells:
        raise InputError("--cheapest: every cell collapsed, so none is tied for best. Choose with --cell.")
    cell = fastest_tied(snapshot, findings)
    if cell is None:
        names = ", ".join(repr(cell.name) for cell in findings.tied_cells)
        raise InputError(
            f"--cheapest: the study has not recorded how fast its models predict. Choose with --cell from those "
            f"tied for best: {names}."
        )
    return cell
