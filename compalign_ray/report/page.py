"""`report.html`: one page that holds all it shows, and loads nothing."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from compalign_ray.report.abstaining import abstaining
from compalign_ray.report.compute import compute_rows
from compalign_ray.report.figures import search_scores, study_figures
from compalign_ray.report.findings import Findings
from compalign_ray.report.intervals import IntervalPlot
from compalign_ray.report.main_table import COMPARISON_COLUMNS, caption, main_table, spread_text
from compalign_ray.report.mistakes import kind_of, shown_examples, slices
from compalign_ray.report.numbers import rate_text, score_text
from compalign_ray.report.predictions import PREDICTIONS
from compalign_ray.report.ranking import ranked_cells
from compalign_ray.report.runs import read_texts
from compalign_ray.report.status import describe_progress
from compalign_ray.report.tables import cell_row
from compalign_ray.report.templates import filled
from compalign_ray.report.verdict import audit_verdict, tally, verdict
from compalign_ray.store.records import Cell, Trial, cell_name, label
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study


def render(study: Study, snapshot: Snapshot, findings: Findings) -> str:
    description = study.description() or {}
    ranked = ranked_cells(snapshot)
    figures = study_figures(study, snapshot, findings)
    return filled(
        "page.html",
        metric=snapshot.plan.metric,
        plan=snapshot.plan,
        complete=snapshot.complete,
        progress=describe_progress(snapshot, 0).summary,
        verdict=verdict(snapshot, findings),
        notes=[*snapshot.plan.notes, *findings.notes],
        failures=snapshot.failures(),
        leaderboard=_leaderboard(snapshot, findings, ranked),
        caption=caption(snapshot, findings).removeprefix(f"{snapshot.plan.name}."),
        costs=figures.costs,
        effects=IntervalPlot.of(figures.effects),
        by_views=_by_views(snapshot, findings),
        differences=IntervalPlot.of(figures.differences),
        tally=tally(findings),
        winners=[_winner_row(snapshot, cell) for cell in snapshot.plan.cells],
        noise=_by_noise(snapshot),
        drawn=len(figures.drawn),
        folds=len(snapshot.folds),
        curves=figures.curves,
        budgets=figures.budgets,
        consensus=figures.consensus,
        **_errors(study, snapshot, findings),
        coverage=[
            {"preprocess": key, "view": name, "training tokens covered": f"{share:.1%}"}
            for key, views in description.get("coverage", {}).items()
            for name, share in views.items()
        ],
        compute=compute_rows(snapshot, description.get("space", {})),
        abstaining=abstaining(study, snapshot, next(iter(findings.tested.values()), None)),
        audit=audit_verdict(snapshot),
        looks=study.test_looks(snapshot),
        description=description,
    )


def _leaderboard(snapshot: Snapshot, findings: Findings, ranked: list[Cell]) -> list[dict[str, str]]:
    """Return the main table in the order of dev scores. A cell without a score comes last, and has no rank."""
    cells = snapshot.plan.cells
    ranks = {cell.name: str(place) for place, cell in enumerate(ranked, 1)}
    omitted = {*snapshot.plan.grid, "views", *COMPARISON_COLUMNS}
    rows = {}
    for cell, row in zip(cells, main_table(snapshot, findings), strict=True):
        scores = {name: value for name, value in row.items() if name not in omitted}
        rows[cell.name] = {"rank": ranks.get(cell.name, ""), "cell": cell.title, **scores}
    return [rows[name] for name in dict.fromkeys([*ranks, *rows])]


def _errors(study: Study, snapshot: Snapshot, findings: Findings) -> dict[str, Any]:
    cells = list(findings.tested.values())
    if not cells:
        return {"errors": None, "slices": []}
    table = read_texts(study, cells[0].runs.fold_sizes)
    return {
        "errors": kind_of(cells[0].runs).errors(cells, shown_examples(table), snapshot.plan.labels),
        "erring_cell": cells[0].cell.title,
        "predictions_file": PREDICTIONS,
        "slices": slices(cells, table),
    }


def _by_views(snapshot: Snapshot, findings: Findings) -> list[dict[str, str]]:
    """Return the thesis's Table 5.1: a row for each model, and a column for each set of views."""
    cells = snapshot.plan.cells
    columns = [cell.views or "no views" for cell in cells]
    rows: dict[str, dict[str, str]] = {}
    for cell, column in zip(cells, columns, strict=True):
        name = cell_name({k: v for k, v in cell.values.items() if k != "views"})
        row = cell_row(snapshot, cell, findings)
        text = spread_text(row)
        if not text and row["dev_score"] is not None:
            text = f"{score_text(row['dev_score'])} (dev)"
        if row["collapsed"]:
            text += " (collapsed)"
        if (comparison := findings.comparisons.get(cell.name)) and comparison.resolved:
            text += " ▲" if comparison.better else " ▼"
        rows.setdefault(name, {"": name, **dict.fromkeys(columns, "")})[column] = text
    return list(rows.values())


def _collapses(snapshot: Snapshot, trials: list[Trial]) -> str:
    outcomes = Counter(snapshot.outcome(trial) for trial in trials)
    return rate_text(outcomes["collapsed"], outcomes.total() - outcomes[None] - outcomes["failed"])


def _winner_row(snapshot: Snapshot, cell: Cell) -> dict[str, str]:
    leader = snapshot.leader(cell)
    best = leader and snapshot.history(leader).best
    return {
        "cell": cell.title,
        "tuned values": cell.tuned_values(leader),
        "best epoch": str(best.epoch) if best else "",
        "collapsed (95% interval)": _collapses(snapshot, cell.trials),
        "trial": leader.id if leader else "",
        "all parameters": " ".join(f"{k}={label(v)}" for k, v in leader.params.items()) if leader else "",
    }


def _by_noise(snapshot: Snapshot) -> list[dict[str, str]]:
    groups = defaultdict(list)
    for cell in snapshot.plan.cells:
        for trial in cell.trials:
            if "noise" in trial.params:
                groups[label(trial.params["noise"])].append(trial)
            if "input_noise" in snapshot.plan.grid and "input_noise" in trial.params:
                groups[f"on the input: {label(trial.params['input_noise'])}"].append(trial)
    rows = []
    for noise, trials in groups.items():
        scores = search_scores(snapshot, trials)
        rows.append(
            {
                "noise": noise,
                "best dev": score_text(max(scores, default=None)),
                "mean dev": score_text(fmean(scores) if scores else None),
                "collapsed (95% interval)": _collapses(snapshot, trials),
            }
        )
    return rows
