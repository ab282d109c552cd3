"""Which figures a study has, and what each one shows."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from compalign_ray.report import plots
from compalign_ray.report.drawing import Plot
from compalign_ray.report.effects import Effect, axis_effects
from compalign_ray.report.findings import Findings
from compalign_ray.report.intervals import Bar
from compalign_ray.report.numbers import p_text
from compalign_ray.report.printed import slug
from compalign_ray.report.ranking import cost_of, ranked_cells, tested
from compalign_ray.report.runs import stored_predictions
from compalign_ray.store.records import Cell, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study

MAX_CELLS = 12
"""The most cells that get figures."""
MAX_CURVES = 40
"""The most learning curves in one figure."""
TIME = "Time to predict"
SIZE = "Size"


@dataclass(frozen=True)
class Figures:
    """A study's figures. The keys of `costs` are titles, and those of the other mappings are cells' titles."""

    metric: str
    drawn: list[Cell]
    """The cells that have figures of their own."""
    effects: list[Bar]
    differences: list[Bar]
    costs: dict[str, Plot]
    curves: dict[str, Plot]
    budgets: dict[str, Plot]
    consensus: dict[str, list[Plot]]
    """The discriminator's accuracy and, if they were stored, the latents."""

    def by_file(self) -> dict[str, Plot]:
        """Name each figure for a file. A cell's figures have its rank, since names can differ in signs alone."""
        named = interval_plots({"effects": self.effects, "differences": self.differences}, self.metric)
        named |= {f"score-by-{slug(title)}": plot for title, plot in self.costs.items()}
        for rank, cell in enumerate(self.drawn, 1):
            of_cell = {"curves": self.curves.get(cell.title), "budget": self.budgets.get(cell.title)}
            of_cell |= zip(("discriminator", "latents"), self.consensus.get(cell.title, ()), strict=False)
            named |= {slug(f"{kind} {rank} {cell.name}")[:80]: plot for kind, plot in of_cell.items() if plot}
        return named


def interval_plots(bars: dict[str, list[Bar]], metric: str) -> dict[str, Plot]:
    return {name: plots.intervals(some, metric) for name, some in bars.items() if some}


def study_figures(study: Study, snapshot: Snapshot, findings: Findings) -> Figures:
    """Under folds, the figures of a cell are those of the first fold."""
    ranked = ranked_cells(snapshot)
    first = snapshot.folds[0]
    drawn = [first.cells[cell.name] for cell in ranked[:MAX_CELLS]]
    embeddings = (study.description() or {}).get("space", {}).get("embeddings", {})
    return Figures(
        metric=snapshot.plan.metric,
        drawn=drawn,
        effects=[_effect_bar(effect) for effect in axis_effects(snapshot.plan, findings.tested)],
        differences=_difference_bars(findings),
        costs=_costs(snapshot, findings, ranked),
        curves=_curves(first, drawn),
        budgets=_budgets(first, drawn),
        consensus=_consensus(study.folds[0], first, drawn, embeddings),
    )


def _effect_bar(effect: Effect) -> Bar:
    title = f"{effect.axis}: {effect.value} against {effect.baseline}"
    if effect.pairs > 1:
        title += f", in {effect.pairs} pairs"
    return Bar(title, effect.difference.delta, effect.difference.interval, effect.leaves_out_zero)


def _difference_bars(findings: Findings) -> list[Bar]:
    bars = []
    for name, result in findings.tested.items():
        comparison = findings.comparisons.get(name)
        if comparison and comparison.interval:
            title = f"{result.cell.title} against {comparison.reference}, p {p_text(comparison.p_adjusted or 0)}"
            bars.append(Bar(title, comparison.delta, comparison.interval, comparison.resolved))
    return bars


def _costs(snapshot: Snapshot, findings: Findings, ranked: list[Cell]) -> dict[str, Plot]:
    """Plot the test score against each cost that two cells or more have a record of."""
    costs = {cell.name: cost_of(snapshot, cell) for cell in ranked}
    measures: dict[tuple[str, str], dict[str, float | None]] = {
        (TIME, "milliseconds a text"): {name: cost.predict_ms for name, cost in costs.items()},
        (SIZE, "megabytes"): {name: (cost.model_bytes or 0) / 1e6 for name, cost in costs.items()},
    }
    figures = {}
    for (title, unit), values in measures.items():
        points = [
            plots.Point(
                rank,
                findings.tested[name].cell.title,
                value,
                findings.tested[name].runs.mean,
                findings.tied.get(name, False),
            )
            for rank, (name, value) in enumerate(values.items(), 1)
            if value
        ]
        if len(points) > 1:
            key = [f"{point.rank}: {point.title}" for point in plots.labelled(points)]
            figures[title] = replace(plots.score_by_cost(points, unit, snapshot.plan.metric), key=key)
    return figures


def search_scores(snapshot: Snapshot, trials: list[Trial]) -> list[float]:
    return [standing[0] for trial in trials if (standing := snapshot.history(trial).standing)]


def _curves(snapshot: Snapshot, cells: list[Cell]) -> dict[str, Plot]:
    figures = {}
    for cell in cells:
        if leader := snapshot.leader(cell):
            others = [snapshot.history(trial) for trial in cell.trials[:MAX_CURVES] if trial != leader]
            figures[cell.title] = plots.learning_curves(others, snapshot.history(leader), snapshot.plan.metric)
    return figures


def _budgets(snapshot: Snapshot, cells: list[Cell]) -> dict[str, Plot]:
    scores = {cell.title: found for cell in cells if len(found := search_scores(snapshot, cell.trials)) > 1}
    limits = min(map(fmean, scores.values()), default=0), max(map(max, scores.values()), default=1)
    return {name: plots.best_by_budget(found, limits, snapshot.plan.metric) for name, found in scores.items()}


def _consensus(
    study: Study, snapshot: Snapshot, cells: list[Cell], embeddings: dict[str, Any]
) -> dict[str, list[Plot]]:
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
