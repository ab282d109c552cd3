"""`report.html`: one page that holds all it shows, and loads nothing."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

import jinja2
import numpy as np
import yaml

from compalign_ray.report import plots
from compalign_ray.report.abstaining import abstaining
from compalign_ray.report.compute import compute_rows
from compalign_ray.report.effects import Effect, axis_effects
from compalign_ray.report.findings import Findings
from compalign_ray.report.formats import COMPARISON_COLUMNS, caption, main_table, spread_text
from compalign_ray.report.intervals import Bar, IntervalPlot
from compalign_ray.report.mistakes import kind_of, shown_examples, slices
from compalign_ray.report.numbers import interval_text, p_text, rate_text, score_text
from compalign_ray.report.predictions import PREDICTIONS
from compalign_ray.report.ranking import cost_of, ranked_cells, tested
from compalign_ray.report.runs import read_texts, stored_predictions
from compalign_ray.report.status import describe_progress
from compalign_ray.report.tables import cell_row
from compalign_ray.report.verdict import audit_verdict, tally, verdict
from compalign_ray.store.records import Cell, Trial, cell_name, label
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study

MAX_CELLS = 12
"""The most cells that get figures."""
MAX_CURVES = 40
"""The most learning curves in one figure."""


def render(study: Study, snapshot: Snapshot, findings: Findings) -> str:
    description = study.description() or {}
    ranked = ranked_cells(snapshot)
    first = snapshot.folds[0]
    drawn = [first.cells[cell.name] for cell in ranked[:MAX_CELLS]]
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["interval"] = interval_text
    return environment.get_template("page.html").render(
        plan=snapshot.plan,
        complete=snapshot.complete,
        progress=describe_progress(snapshot, 0).summary,
        verdict=verdict(snapshot, findings),
        notes=[*snapshot.plan.notes, *findings.notes],
        failures=snapshot.failures(),
        leaderboard=_leaderboard(snapshot, findings, ranked),
        caption=caption(snapshot, findings).removeprefix(f"{snapshot.plan.name}."),
        costs=_costs(snapshot, findings, ranked),
        effects=IntervalPlot.of([_effect_bar(effect) for effect in axis_effects(snapshot.plan, findings.tested)]),
        by_views=_by_views(snapshot, findings),
        differences=_differences(findings),
        tally=tally(findings),
        winners=[_winner_row(snapshot, cell) for cell in snapshot.plan.cells],
        noise=_by_noise(snapshot),
        drawn=len(drawn),
        folds=len(snapshot.folds),
        curves=_curves(first, drawn),
        budgets=_budgets(first, drawn),
        consensus=_consensus(study.folds[0], first, drawn, description.get("space", {}).get("embeddings", {})),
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
        space=yaml.safe_dump(description.get("space"), sort_keys=False, allow_unicode=True, default_flow_style=None),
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


def _costs(snapshot: Snapshot, findings: Findings, ranked: list[Cell]) -> dict[str, str]:
    """Plot the test score against each cost that two cells or more have a record of."""
    costs = {cell.name: cost_of(snapshot, cell) for cell in ranked}
    measures: dict[tuple[str, str], dict[str, float | None]] = {
        ("Time to predict", "milliseconds a text"): {name: cost.predict_ms for name, cost in costs.items()},
        ("Size", "megabytes"): {name: (cost.model_bytes or 0) / 1e6 for name, cost in costs.items()},
    }
    figures = {}
    for (title, unit), values in measures.items():
        points = [
            plots.Point(rank, value, findings.tested[name].runs.mean, findings.tied.get(name, False))
            for rank, (name, value) in enumerate(values.items(), 1)
            if value
        ]
        if len(points) > 1:
            figures[title] = plots.score_by_cost(points, unit, snapshot.plan.metric)
    return figures


def _effect_bar(effect: Effect) -> Bar:
    title = f"{effect.axis}: {effect.value} against {effect.baseline}"
    if effect.pairs > 1:
        title += f", in {effect.pairs} pairs"
    low, high = effect.difference.interval
    return Bar(title, effect.difference, marked=low > 0 or high < 0)


def _differences(findings: Findings) -> IntervalPlot:
    bars = []
    for name, result in findings.tested.items():
        comparison = findings.comparisons.get(name)
        if comparison and comparison.difference:
            title = f"{result.cell.title} against {comparison.reference}, p {p_text(comparison.p_adjusted or 0)}"
            bars.append(Bar(title, comparison.difference, marked=comparison.resolved))
    return IntervalPlot.of(bars)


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


def _scores(snapshot: Snapshot, trials: list[Trial]) -> list[float]:
    return [standing[0] for trial in trials if (standing := snapshot.history(trial).standing)]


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
        scores = _scores(snapshot, trials)
        rows.append(
            {
                "noise": noise,
                "best dev": score_text(max(scores, default=None)),
                "mean dev": score_text(fmean(scores) if scores else None),
                "collapsed (95% interval)": _collapses(snapshot, trials),
            }
        )
    return rows


def _curves(snapshot: Snapshot, cells: list[Cell]) -> dict[str, str]:
    figures = {}
    for cell in cells:
        if leader := snapshot.leader(cell):
            others = [snapshot.history(trial) for trial in cell.trials[:MAX_CURVES] if trial != leader]
            figures[cell.title] = plots.learning_curves(others, snapshot.history(leader), snapshot.plan.metric)
    return figures


def _budgets(snapshot: Snapshot, cells: list[Cell]) -> dict[str, str]:
    scores = {cell.title: found for cell in cells if len(found := _scores(snapshot, cell.trials)) > 1}
    limits = min(map(fmean, scores.values()), default=0), max(map(max, scores.values()), default=1)
    return {name: plots.best_by_budget(found, limits, snapshot.plan.metric) for name, found in scores.items()}


def _consensus(study: Study, snapshot: Snapshot, cells: list[Cell], embeddings: dict[str, Any]) -> dict[str, list[str]]:
    figures = {}
    whole_texts = {name for name, view in embeddings.items() if "encoder" in view or view.get("train") == "doc2vec"}
    for cell in cells:
        leader = snapshot.leader(cell)
        if leader is None or "consensus_rate" not in leader.params:
            continue
        measures = [
            record.measures.get("consensus/discriminator_accuracy", np.nan)
            for record in snapshot.history(leader).epochs
        ]
        views = [name for name in leader.views if name not in whole_texts]
        sources = len(views) + 1 if leader.params["noise"] else len(views)
        figures[cell.title] = [plots.discriminator(measures, 1 / sources)]
        confirmed = tested(snapshot, cell)
        arrays = stored_predictions(study, snapshot, confirmed[0]) if confirmed else {}
        if "picture/latents" in arrays:
            figures[cell.title].append(plots.latents(dict(zip(views, arrays["picture/latents"], strict=True))))
    return figures
