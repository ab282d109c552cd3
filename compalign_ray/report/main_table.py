"""The main table, which has a row of text for each cell, and its caption."""

from compalign_ray.report.findings import Comparison, Findings
from compalign_ray.report.numbers import beside_text, interval_text, p_text, score_text, size_text, time_text
from compalign_ray.report.ranking import dev_score, has_collapsed, scored_runs, seed_counts
from compalign_ray.report.tables import cell_row, scores_beside
from compalign_ray.store.records import Cell, label
from compalign_ray.store.snapshot import Snapshot

TIED = "tied for best"
COLLAPSED = "collapsed"
COMPARISON_COLUMNS = ("difference", "95% interval", "p (Holm)")
_YES_OR_NO = {True: "yes", False: "no", None: ""}


def spread_text(row: dict) -> str:
    return " ± ".join(filter(None, map(score_text, (row["test_mean"], row["test_std"]))))


def _comparison_cells(comparison: Comparison | None, is_reference: bool) -> dict[str, str]:
    cells = dict.fromkeys(COMPARISON_COLUMNS, "")
    if comparison is None:
        if is_reference:
            cells["difference"] = "reference"
        return cells
    cells["difference"] = f"{comparison.delta:+.3f}"
    cells["95% interval"] = interval_text(comparison.interval)
    if comparison.p_adjusted is not None:
        cells["p (Holm)"] = p_text(comparison.p_adjusted)
    return cells


def _collapse_text(snapshot: Snapshot, cell: Cell) -> str:
    if has_collapsed(snapshot, cell):
        return "yes"
    outcomes = [snapshot.outcome(trial) for trial in scored_runs(snapshot, cell)]
    return f"{outcomes.count('collapsed')} of {len(outcomes)} runs" if "collapsed" in outcomes else ""


def main_table(snapshot: Snapshot, findings: Findings) -> list[dict[str, str]]:
    """Return a row for each cell, without the columns that are empty throughout."""
    plan = snapshot.plan
    references = {cell.reference for cell in plan.cells} if findings.comparisons else set()
    beside = {cell.name: scores_beside(snapshot, cell) for cell in plan.cells}
    further = dict.fromkeys(name for scores in beside.values() for name in scores)
    rows = []
    for cell in plan.cells:
        row = cell_row(snapshot, cell, findings)
        rows.append(
            {
                **{key: label(cell.values[key]) if key in cell.values else "" for key in plan.grid},
                "views": cell.views,
                COLLAPSED: _collapse_text(snapshot, cell),
                f"dev {plan.metric}": score_text(dev_score(snapshot, cell)),
                f"test {plan.metric}": spread_text(row),
                **{f"test {name}": beside_text(name, beside[cell.name].get(name)) for name in further},
                **_comparison_cells(findings.comparisons.get(cell.name), cell.name in references),
                TIED: _YES_OR_NO[findings.tied.get(cell.name)] if len(findings.tied) > 1 else "",
                "size": size_text(row["model_bytes"]),
                "time a text": time_text(row["predict_ms"]),
            }
        )
    kept = [name for name in rows[0] if any(row[name] for row in rows)]
    return [{name: row[name] for name in kept} for row in rows]


def caption(snapshot: Snapshot, findings: Findings) -> str:
    plan = snapshot.plan
    sentences = [f"Results of {plan.name}."]
    steady = [cell.trials[0].deterministic for cell in plan.cells]
    counts = seed_counts(snapshot) or {plan.seeds}
    fewest, most = min(counts), max(counts)
    if most and not all(steady):
        some = str(most) if fewest == most else f"{fewest} to {most}"
        seeds = f"the mean of {some} seeds, on test with their s.d" if most > 1 else "of one seed"
        sentences.append(f"Scores are {seeds}.")
    if most > 1 and any(steady):
        sentences.append(f"A score without ± is of {'one seed, or of ' * (fewest == 1)}a model that no seed changes.")
    if len(snapshot.folds) > 1:
        sentences.append(f"Test scores are of the pooled predictions of {len(snapshot.folds)} folds.")
    if majority := findings.majority:
        answer = " and ".join(map(repr, majority.classes))
        sentences.append(f"Always answering {answer}, the majority, scores {score_text(majority.score)} on test.")
    if any(_collapse_text(snapshot, cell) for cell in plan.cells):
        sentences.append("A model that collapsed gives nearly every text the same answer, and has learned nothing.")
    if not snapshot.complete:
        sentences.append("The study is incomplete.")
    return " ".join(sentences)
