"""`report.html`: one page that holds all it shows, and loads nothing."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

import jinja2
import numpy as np
import yaml

from compalign_ray.report import plots
from compalign_ray.report.findings import Comparison, audit_verdict, rate_text, stored_predictions, tested, verdict
from compalign_ray.report.formats import main_table, score_text, spread_text
from compalign_ray.report.mistakes import errors, slices
from compalign_ray.report.status import describe_progress, duration
from compalign_ray.report.tables import cell_row
from compalign_ray.store.records import Cell, Trial, cell_name, label
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study

MAX_CELLS = 12
"""The most cells that get figures."""
MAX_CURVES = 40
"""The most learning curves in one figure."""


def render(study: Study, snapshot: Snapshot, comparisons: dict[str, Comparison]) -> str:
    description = study.description() or {}
    drawn = snapshot.ranked_cells()[:MAX_CELLS]
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template("page.html").render(
        plan=snapshot.plan,
        complete=snapshot.complete,
        progress=describe_progress(snapshot, 0).summary,
        verdict=verdict(snapshot, comparisons),
        failures=snapshot.failures(),
        by_views=_by_views(snapshot, comparisons),
        main=main_table(snapshot, comparisons),
        bars=_bars(snapshot, comparisons),
        winners=[_winner_row(snapshot, cell) for cell in snapshot.plan.cells],
        noise=_by_noise(snapshot),
        drawn=len(drawn),
        curves=_curves(snapshot, drawn),
        budgets=_budgets(snapshot, drawn),
        consensus=_consensus(study, snapshot, drawn, description.get("space", {}).get("embeddings", {})),
        errors=errors(study, snapshot),
        slices=slices(study, snapshot),
        coverage=[
            {"preprocess": key, "view": name, "training tokens covered": f"{share:.1%}"}
            for key, views in description.get("coverage", {}).items()
            for name, share in views.items()
        ],
        compute=_compute(snapshot),
        audit=audit_verdict(snapshot),
        looks=study.test_looks(snapshot),
        description=description,
        space=yaml.safe_dump(description.get("space"), sort_keys=False, allow_unicode=True, default_flow_style=None),
    )


def _by_views(snapshot: Snapshot, comparisons: dict[str, Comparison]) -> list[dict[str, str]]:
    """Return the thesis's Table 5.1: a row for each model, and a column for each set of views."""
    cells = snapshot.plan.cells
    columns = [cell.views or "no views" for cell in cells]
    rows: dict[str, dict[str, str]] = {}
    for cell, column in zip(cells, columns, strict=True):
        name = cell_name({k: v for k, v in cell.values.items() if k != "views"})
        row = cell_row(snapshot, cell)
        text = spread_text(row)
        if not text and row["dev_score"] is not None:
            text = f"{score_text(row['dev_score'])} (dev)"
        if cell.name in comparisons and comparisons[cell.name].resolved:
            text += " ▲" if comparisons[cell.name].delta > 0 else " ▼"
        rows.setdefault(name, {"": name, **dict.fromkeys(columns, "")})[column] = text
    return list(rows.values())


def _bars(snapshot: Snapshot, comparisons: dict[str, Comparison]) -> list[dict[str, Any]]:
    """Return each interval, in per cent of a scale whose middle is no difference."""
    intervals = {name: c.interval for name, c in comparisons.items() if c.interval}
    titles = {cell.name: cell.title for cell in snapshot.plan.cells}
    reach = 1.05 * max((abs(bound) for interval in intervals.values() for bound in interval), default=0) or 1
    return [
        {
            "title": titles[name],
            "comparison": comparisons[name],
            "at": [50 + 50 * x / reach for x in (low, comparisons[name].delta, high)],
        }
        for name, (low, high) in intervals.items()
    ]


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


def _compute(snapshot: Snapshot) -> dict[str, str]:
    spent: dict[str, float] = defaultdict(float)
    saved = 0.0
    for trial in snapshot.trials():
        history = snapshot.history(trial)
        seconds = sum(record.seconds for record in history.epochs)
        spent[trial.stage] += seconds
        if history.pruned:
            saved += seconds * (snapshot.plan.max_epochs / len(history.epochs) - 1)
    rows = {f"Spent on {stage} trials": seconds for stage, seconds in spent.items()}
    return {name: duration(seconds) for name, seconds in {**rows, "Saved by pruning, about": saved}.items() if seconds}
