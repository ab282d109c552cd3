"""Each cell against its reference, and what that comes to in plain words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from compalign_ray.report.statistics import ALPHA, MAX_SEEDS, MIN_SEEDS, Difference, Runs, holm, wilson
from compalign_ray.store.records import Cell, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import READERS, Study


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
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the difference, which is not corrected for multiple comparisons."""
        if self.difference is None:
            return None
        return self.delta - self.difference.margin(), self.delta + self.difference.margin()


def tested(snapshot: Snapshot, cell: Cell) -> list[Trial]:
    return [trial for trial in snapshot.confirmations(cell) if snapshot.history(trial).test]


def stored_predictions(study: Study, snapshot: Snapshot, trial: Trial) -> dict[str, np.ndarray]:
    test = snapshot.history(trial).test
    return study.trial(trial).predictions(test) if test else {}


def _runs(study: Study, snapshot: Snapshot, cell: Cell) -> Runs | None:
    trials = tested(snapshot, cell)
    stored = [stored_predictions(study, snapshot, trial) for trial in trials]
    if not stored:
        return None
    predictions = np.array([arrays["prediction"] for arrays in stored])
    return Runs(stored[0]["label"], predictions, snapshot.plan.metric, trials[0].deterministic)


def compare(study: Study, snapshot: Snapshot) -> dict[str, Comparison]:
    """Compare each cell with its reference, where both have test scores. The keys are the cells' names."""
    cells = snapshot.plan.cells
    with ThreadPoolExecutor(READERS) as pool:
        found = pool.map(partial(_runs, study, snapshot), cells)
    runs = {cell.name: own for cell, own in zip(cells, found, strict=True) if own}
    references = {cell.name: str(cell.reference) for cell in cells if cell.name in runs and cell.reference in runs}
    comparisons = {}
    differences = {}
    for name, reference in references.items():
        own = runs[name]
        other = runs[reference]
        comparisons[name] = Comparison(name, reference, fmean(own.scores) - fmean(other.scores))
        if own.testable and other.testable:
            differences[name] = Difference.between(own, other)
    # Comparisons still to come count too, so that a look in mid-run is no more generous than the last.
    planned = sum(cell.reference is not None for cell in cells)
    ps = [difference.p for difference in differences.values()]
    adjusted = holm(ps + [1.0] * (planned - len(ps)))
    resolved = sum(p < ALPHA for p in adjusted)
    alpha = ALPHA / max(planned - resolved, 1)
    for (name, difference), p in zip(differences.items(), adjusted, strict=False):
        comparisons[name] = Comparison(name, references[name], difference.delta, difference, p, alpha)
    return comparisons


def points(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def rate_text(count: int, total: int) -> str:
    if not total:
        return ""
    low, high = wilson(count, total)
    return f"{count}/{total} ({low:.0%} to {high:.0%})"


def _sentence(comparison: Comparison, difference: Difference) -> str:
    low, high = (f"{100 * bound:+.1f}" for bound in comparison.interval or ())
    facts = f"{100 * comparison.delta:+.1f} points (95% interval {low} to {high}"
    if comparison.resolved:
        way = "better" if comparison.delta > 0 else "worse"
        return (
            f"{comparison.cell} is {way} than {comparison.reference}: {facts}; p {p_text(comparison.p_adjusted or 0)})."
        )
    seeds = difference.seeds_to_resolve(comparison.alpha)
    advice = f"If the difference holds, about {seeds} seeds would resolve it."
    if not any(difference.seed_variances):
        advice = "Neither varies with the seed, so only a larger test split could resolve it."
    elif seeds is None:
        advice = f"Even {MAX_SEEDS} seeds would not resolve one this small; a larger test split might."
    return (
        f"{comparison.cell} against {comparison.reference} is not resolved: {facts}). "
        f"It would have taken {points(difference.margin(comparison.alpha))} points. {advice}"
    )


def verdict(snapshot: Snapshot, comparisons: dict[str, Comparison]) -> list[str]:
    """Return a headline, and then a sentence for each comparison, the resolved ones first."""
    plan = snapshot.plan
    best = snapshot.best_cell()
    if best is None:
        return ["No trial has a score, so there is nothing to compare."]
    head = f"The best cell on dev{'' if snapshot.complete else ' so far'} is {best.name}."
    if len(plan.cells) == 1:
        return [f"The study has one cell, {best.name}, so there is nothing to compare."]
    ready = [(comparison, comparison.difference) for comparison in comparisons.values() if comparison.difference]
    if plan.seeds < MIN_SEEDS and len(ready) < max(len(comparisons), 1):
        return [f"{head} To learn which differences are real, set confirm.seeds to {MIN_SEEDS} or more."]
    if not ready:
        return [f"{head} No cell and its reference have been confirmed yet."]
    ready.sort(key=lambda pair: (not pair[0].resolved, -pair[0].delta))
    resolved = sum(comparison.resolved for comparison, _ in ready)
    head += f" Differences that are resolved at {ALPHA:.0%}, after Holm's correction: {resolved} of {len(ready)}."
    return [head, *(_sentence(*pair) for pair in ready)]


def audit_verdict(snapshot: Snapshot) -> str | None:
    """Say how often a pruned trial, left to finish, beat its cell's winner on dev."""
    gains = []
    for cell in snapshot.plan.cells:
        winner = snapshot.winner(cell)
        best = snapshot.history(winner).standing if winner else None
        for trial in snapshot.audits(cell):
            own = snapshot.history(trial).standing
            if best and snapshot.outcome(trial) not in (None, "failed"):
                gains.append((own[0] if own else 0) - best[0])
    if not gains:
        return None
    better = [gain for gain in gains if gain > 0]
    most = f", by at most {points(max(better))} points" if better else ""
    rate = rate_text(len(better), len(gains))
    return f"Pruned trials that were left to finish and beat their cell's winner: {rate}{most}."
