"""Say in plain words which cell to take, and which differences are real."""

from collections.abc import Iterator

import numpy as np

from compalign_ray import bio
from compalign_ray.metrics import METRICS
from compalign_ray.report.findings import Comparison, Findings, fastest_tied
from compalign_ray.report.numbers import p_text, points, rate_text, score_text, size_text, time_text
from compalign_ray.report.ranking import (
    cost_of,
    ensemble_members,
    has_collapsed,
    ranked_cells,
    recommended_cell,
    seed_counts,
)
from compalign_ray.report.statistics import ALPHA, MAX_SEEDS, MIN_SEEDS, Difference
from compalign_ray.store.records import ENSEMBLE, STUDENT, Cell
from compalign_ray.store.snapshot import Snapshot

MAX_NAMED = 3
"""The most tied cells that the answer names."""


def verdict(snapshot: Snapshot, findings: Findings) -> list[str]:
    """Return the answer, and then a sentence for each comparison, the resolved ones first."""
    ready = [
        (comparison, comparison.difference) for comparison in findings.comparisons.values() if comparison.difference
    ]
    ready.sort(key=lambda pair: (not pair[0].resolved, not pair[0].better, -abs(pair[0].delta)))
    sentences = [_comparison(*pair) + _collapse_remark(findings, pair[0]) for pair in ready]
    return [answer(snapshot, findings), *sentences]


def answer(snapshot: Snapshot, findings: Findings) -> str:
    """Name the recommended cell, those tied for best, and the cheapest of them, in a sentence each."""
    best = recommended_cell(snapshot)
    collapsed = [cell for cell in ranked_cells(snapshot) if has_collapsed(snapshot, cell)]
    if best is None and collapsed:
        return _all_collapsed(snapshot, findings)
    if best is None:
        return "No trial has a score, so there is nothing to compare."
    sentences = (
        _recommendation(snapshot, findings, best),
        _ties(snapshot, findings, best),
        _cheapest(snapshot, findings, best),
        _student(snapshot, findings),
        below_majority(findings, best) or _majority(findings),
        f"{_listed(collapsed)} collapsed to one answer, and cannot be recommended." if collapsed else "",
    )
    return " ".join(filter(None, sentences))


def tally(findings: Findings) -> str | None:
    """Count the resolved differences from the references."""
    tested = [comparison for comparison in findings.comparisons.values() if comparison.difference]
    if not tested:
        return None
    resolved = sum(comparison.resolved for comparison in tested)
    return f"Differences that are resolved at {ALPHA:.0%}, after Holm's correction: {resolved} of {len(tested)}."


def below_majority(findings: Findings, cell: Cell) -> str:
    """Return a sentence if the cell's test score is no better than a constant answer's, and otherwise nothing."""
    tested = findings.tested.get(cell.name)
    if not tested or not findings.majority or tested.runs.mean > findings.majority.score:
        return ""
    return f"{_majority(findings)} {cell.name} does no better than that."


def _recommendation(snapshot: Snapshot, findings: Findings, best: Cell) -> str:
    sentence = f"The recommended cell{'' if snapshot.complete else ' so far'} is {best.name}"
    if best.name == ENSEMBLE:
        sentence += ", which no single cell clearly beats on dev"
    elif ensemble_members(snapshot) == {best.name}:
        sentence += ", which no mixture of cells improves on dev"
    elif len(snapshot.plan.cells) > 1:
        sentence += ", the best on dev"
    if best.name in findings.tested:
        runs = findings.tested[best.name].runs
        size = _test_size(runs.labels, runs.metric)
        sentence += f", with a test {snapshot.plan.metric} of {score_text(runs.mean)} on {size}"
    return f"{sentence}."


def _test_size(labels: np.ndarray, metric: str) -> str:
    if METRICS[metric].compares == "spans":
        return f"{len(bio.spans_of(labels)[0]):,} spans"
    return f"{len(labels):,} {'tokens' if METRICS[metric].scores_tokens else 'examples'}"


def _all_collapsed(snapshot: Snapshot, findings: Findings) -> str:
    sentences = (
        f"No cell is recommended{'' if snapshot.complete else ' so far'}, since every one collapsed to one answer.",
        _majority(findings),
        "Check the labels, or try more rows, more epochs or another lr.",
    )
    return " ".join(filter(None, sentences))


def _majority(findings: Findings) -> str:
    return f"The majority class scores {score_text(findings.majority.score)}." if findings.majority else ""


def _collapse_remark(findings: Findings, comparison: Comparison) -> str:
    cells = [findings.tested[name] for name in (comparison.cell, comparison.reference)]
    collapsed = [each.cell for each in cells if each.collapsed]
    return f" {_listed(collapsed)} collapsed." if collapsed else ""


def _listed(cells: list[Cell]) -> str:
    return listed([cell.name for cell in cells])


def listed(names: list[str]) -> str:
    if len(names) > MAX_NAMED + 1:
        names = [*names[:MAX_NAMED], f"{len(names) - MAX_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _ties(snapshot: Snapshot, findings: Findings, best: Cell) -> str:
    plan = snapshot.plan
    if len(plan.cells) == 1 and plan.left_out:
        return "No other cell fitted the budget, so there is nothing to compare."
    if len(plan.cells) == 1:
        return "The study has one cell, so there is nothing to compare."
    itself = {best.name, ENSEMBLE} if ensemble_members(snapshot) == {best.name} else {best.name}
    if best.name not in findings.tied or findings.tied.keys() <= itself:
        if plan.seeds < MIN_SEEDS:
            return f"To learn which differences are real, set confirm.seeds to {MIN_SEEDS} or more."
        if plan.budget and snapshot.complete and min(seed_counts(snapshot), default=MIN_SEEDS) < MIN_SEEDS:
            return f"To learn which differences are real, raise the budget until each cell has {MIN_SEEDS} seeds."
        return "It cannot be compared with another cell" + ("." if snapshot.complete else " yet.")
    others = [cell for cell in findings.tied_cells if cell.name not in itself]
    if all(each.collapsed for name, each in findings.tested.items() if name != best.name):
        return ""
    if not findings.tied[best.name]:
        return f"The test split disagrees: it rules that cell out as the best, and leaves {_listed(others)}."
    cells = len(plan.cells) + len(plan.left_out)
    unknown = cells - len(findings.tied)
    cause = f", since confirm.seeds is under {MIN_SEEDS}" if plan.seeds < MIN_SEEDS else ""
    proviso = f" ({unknown} of the {cells} cells could not be compared{cause})" if unknown else ""
    if not others:
        which = "cell that was compared" if unknown else "cell"
        return f"The test split rules out every other {which} as the best{proviso}."
    return f"Tied with it for best {'is' if len(others) == 1 else 'are'} {_listed(others)}{proviso}."


def _cost(snapshot: Snapshot, cell: Cell) -> str:
    cost = cost_of(snapshot, cell)
    time = cost.predict_ms is not None and f"{time_text(cost.predict_ms)} a text"
    return " and ".join(part for part in (time, size_text(cost.model_bytes)) if part)


def _cheapest(snapshot: Snapshot, findings: Findings, best: Cell) -> str | None:
    best_cost = _cost(snapshot, best)
    fastest = fastest_tied(snapshot, findings)
    if fastest is None or best.name not in findings.tied or findings.tied_cells == [best]:
        return f"The recommended cell takes {best_cost}." if best_cost else None
    if fastest == best:
        return f"No tied cell is clearly faster than the recommended one, which takes {best_cost}."
    score = score_text(findings.tested[fastest.name].runs.mean)
    against = f", against {best_cost}" if best_cost else ""
    return (
        f"The cheapest tied cell is {fastest.name}, which scores {score} and takes {_cost(snapshot, fastest)}{against}."
    )


def _student(snapshot: Snapshot, findings: Findings) -> str:
    """Say what the student costs, and what it loses against its teacher."""
    if STUDENT in snapshot.plan.left_out:
        return "The student did not fit the budget."
    student = findings.tested.get(STUDENT)
    leader = student and snapshot.leader(student.cell)
    if not student or not leader or student.collapsed:
        return ""
    sentence = f"The student takes {_cost(snapshot, student.cell)}, and scores {score_text(student.runs.mean)}"
    if teacher := findings.tested.get(leader.params["teacher"]):
        gap = student.runs.mean - teacher.runs.mean
        sentence += f", {points(abs(gap))} points {'over' if gap > 0 else 'under'} its teacher, {teacher.cell.name}"
    return f"{sentence}."


def _comparison(comparison: Comparison, difference: Difference) -> str:
    low, high = (f"{100 * bound:+.1f}" for bound in difference.interval)
    facts = f"{100 * comparison.delta:+.1f} points (95% interval {low} to {high}"
    if comparison.resolved:
        way = "better" if comparison.better else "worse"
        p = p_text(comparison.p_adjusted or 0)
        return f"{comparison.cell} is {way} than {comparison.reference}: {facts}; p {p})."
    if not difference.margin() and not comparison.delta:
        return f"{comparison.cell} and {comparison.reference} score the same on every test example."
    seeds = difference.seeds_to_resolve(comparison.alpha)
    advice = f"If the difference holds, about {seeds} seeds would resolve it."
    if not any(difference.seed_variances) and not any(difference.interactions):
        advice = "Neither varies with the seed, so only more test examples could resolve it."
    elif seeds is None:
        advice = f"Even {MAX_SEEDS} seeds would not resolve one this small; a larger test split might."
    needed = points(difference.margin(comparison.alpha))
    return (
        f"{comparison.cell} against {comparison.reference} is not resolved: {facts}). "
        f"To count after Holm's correction, it would need {needed} points. {advice}"
    )


def _audit_gains(snapshot: Snapshot) -> Iterator[float]:
    for cell in snapshot.plan.cells:
        winner = snapshot.winner(cell)
        best = snapshot.history(winner).standing if winner else None
        for trial in snapshot.audits(cell):
            standing = snapshot.history(trial).standing
            if best and snapshot.outcome(trial) not in (None, "failed"):
                yield standing[0] - best[0] if standing else 0


def audit_verdict(snapshot: Snapshot) -> str | None:
    """Say how often a pruned trial, left to finish, beat its cell's winner on dev."""
    gains = [gain for fold in snapshot.folds for gain in _audit_gains(fold)]
    if not gains:
        return None
    better = [gain for gain in gains if gain > 0]
    most = f", by at most {points(max(better))} points" if better else ""
    rate = rate_text(len(better), len(gains))
    return f"Pruned trials that were left to finish and beat their cell's winner: {rate}{most}."
