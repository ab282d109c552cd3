"""The main table, for a paper or a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable

from compalign_ray.report.escaping import latex_text, markdown_text, spreadsheet_text
from compalign_ray.report.findings import Comparison, p_text
from compalign_ray.report.tables import cell_row, scores_beside, summary_table
from compalign_ray.store.records import label
from compalign_ray.store.snapshot import Snapshot

Comparisons = dict[str, Comparison]


def score_text(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def spread_text(row: dict) -> str:
    return " ± ".join(filter(None, map(score_text, (row["test_mean"], row["test_std"]))))


def main_table(snapshot: Snapshot, comparisons: Comparisons) -> list[dict[str, str]]:
    """A row for each cell, without the columns that are empty throughout."""
    plan, rows = snapshot.plan, []
    references = {cell.reference for cell in plan.cells} if comparisons else set()
    beside = {cell.name: scores_beside(snapshot, cell) for cell in plan.cells}
    further = dict.fromkeys(name for scores in beside.values() for name in scores)
    for cell in plan.cells:
        row, comparison = cell_row(snapshot, cell), comparisons.get(cell.name)
        interval = comparison and comparison.interval
        rows.append(
            {
                **{key: label(cell.values[key]) if key in cell.values else "" for key in plan.grid},
                f"dev {plan.metric}": score_text(row["dev_score"]),
                f"test {plan.metric}": spread_text(row),
                **{f"test {name}": score_text(beside[cell.name].get(name)) for name in further},
                "difference": f"{comparison.delta:+.3f}" if comparison else "reference" * (cell.name in references),
                "95% interval": f"{interval[0]:+.3f} to {interval[1]:+.3f}" if interval else "",
                "p (Holm)": p_text(comparison.p_adjusted) if comparison and comparison.p_adjusted is not None else "",
            }
        )
    kept = [name for name in rows[0] if any(row[name] for row in rows)]
    return [{name: row[name] for name in kept} for row in rows]


def caption(snapshot: Snapshot) -> str:
    plan = snapshot.plan
    seeds = f" Test scores are the mean ± s.d. of {plan.seeds} fresh seeds." * bool(plan.seeds)
    return f"{plan.name}.{seeds}{' The study is incomplete.' * (not snapshot.complete)}"


def markdown(snapshot: Snapshot, comparisons: Comparisons) -> str:
    rows = main_table(snapshot, comparisons)
    lines = [map(markdown_text, rows[0]), ["---"] * len(rows[0]), *(map(markdown_text, row.values()) for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{markdown_text(caption(snapshot))}\n"


def latex(snapshot: Snapshot, comparisons: Comparisons) -> str:
    """Needs no package."""

    def cell(value: str) -> str:
        return re.sub(r"(^|(?<=to ))-(?=\d)", "$-$", latex_text(value))

    rows = main_table(snapshot, comparisons)
    header, *body = (" & ".join(map(cell, cells)) + r" \\" for cells in (rows[0], *(row.values() for row in rows)))
    columns = "".join("l" if name in snapshot.plan.grid else "r" for name in rows[0])
    start = [r"\begin{table}", r"\centering\footnotesize", rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    end = [r"\hline", r"\end{tabular}", rf"\caption{{{latex_text(caption(snapshot))}}}", r"\end{table}", ""]
    return "\n".join([*start, header, r"\hline", *body, *end])


def as_csv(snapshot: Snapshot, comparisons: Comparisons) -> str:
    table, out = summary_table(snapshot, comparisons), io.StringIO()
    rows = (map(spreadsheet_text, row.values()) for row in table.to_pylist())
    csv.writer(out, lineterminator="\n").writerows([table.column_names, *rows])
    return out.getvalue()


FORMATS: dict[str, Callable[[Snapshot, Comparisons], str]] = {"markdown": markdown, "latex": latex, "csv": as_csv}
