"""The tables of one task that a paper prints: its results, the effects of its axes, and its differences."""

from collections.abc import Sequence

import pyarrow as pa

from compalign_ray.report.effects import axis_effects
from compalign_ray.report.findings import Findings
from compalign_ray.report.main_table import COLLAPSED, TIED, caption, main_table
from compalign_ray.report.numbers import interval_text, p_text
from compalign_ray.report.printed import Column, PrintedTable, Role
from compalign_ray.report.statistics import Difference
from compalign_ray.report.tables import summary_table
from compalign_ray.store.records import Cell, cell_name, label
from compalign_ray.store.snapshot import Snapshot


def results_table(snapshot: Snapshot, findings: Findings) -> PrintedTable:
    plan = snapshot.plan
    rows = main_table(snapshot, findings)
    # Until there is a test score, the dev score is all that there is to show.
    score = f"test {plan.metric}" if f"test {plan.metric}" in rows[0] else f"dev {plan.metric}"
    roles = {
        **dict.fromkeys([*plan.grid, "views"], Role.NAME),
        **dict.fromkeys([COLLAPSED, score], Role.RESULT),
        **dict.fromkeys(["difference", "p (Holm)"], Role.DETAIL),
    }
    bold = {score: {place for place, row in enumerate(rows) if row.get(TIED) == "yes"}}
    columns = [
        Column(heading, [row[heading] for row in rows], roles.get(heading, Role.OPTIONAL), bold.get(heading, ()))
        for heading in rows[0]
        if heading != TIED
    ]
    summary = summary_table(snapshot, findings)
    for name in summary.column_names:
        if name.endswith("noise_scale") and name not in plan.grid:
            scales = ["" if scale is None else f"{scale:.2g}" for scale in summary[name].to_pylist()]
            columns.append(Column(name, scales, Role.OPTIONAL))
    tied = "a cell that is tied for best: the test split cannot rule it out at 5%"
    return PrintedTable(f"{plan.name} results", columns, caption(snapshot, findings), summary, tied)


def _difference_columns(differences: Sequence[Difference], marked: Sequence[bool]) -> list[Column]:
    bold = {row for row, is_marked in enumerate(marked) if is_marked}
    return [
        Column("difference", [f"{difference.delta:+z.3f}" for difference in differences], bold=bold),
        Column("95% interval", [interval_text(difference.interval) for difference in differences]),
    ]


def _difference_numbers(differences: Sequence[Difference]) -> dict[str, pa.Array]:
    return {
        "delta": pa.array([difference.delta for difference in differences], pa.float64()),
        "delta_low": pa.array([difference.interval[0] for difference in differences], pa.float64()),
        "delta_high": pa.array([difference.interval[1] for difference in differences], pa.float64()),
    }


def _name_columns(names: dict[str, list[str]]) -> list[Column]:
    return [Column(heading, texts, Role.NAME) for heading, texts in names.items()]


def _unfinished(snapshot: Snapshot) -> str:
    return "" if snapshot.complete else " The study is incomplete."


def effects_table(snapshot: Snapshot, findings: Findings) -> PrintedTable:
    plan = snapshot.plan
    effects = axis_effects(plan, findings.tested)
    names = {
        "axis": [effect.axis for effect in effects],
        "value": [effect.value for effect in effects],
        "against": [effect.baseline for effect in effects],
    }
    pairs = [effect.pairs for effect in effects]
    differences = [effect.difference for effect in effects]
    columns = [
        *_name_columns(names),
        Column("pairs", list(map(str, pairs)), Role.DETAIL),
        *_difference_columns(differences, [effect.leaves_out_zero for effect in effects]),
    ]
    text = (
        f"The effect of each axis on the test {plan.metric} of {plan.name}: the mean difference over the pairs of "
        "cells that differ in nothing else. Intervals count both seeds and test documents, and are not corrected for "
        f"their number.{_unfinished(snapshot)}"
    )
    numbers = pa.table({**names, "pairs": pairs, **_difference_numbers(differences)})
    return PrintedTable(f"{plan.name} effects", columns, text, numbers, "a difference whose interval leaves out 0")


def _named_by_difference(reference: Cell, cell: Cell) -> str:
    other = {axis: value for axis, value in reference.values.items() if (axis, value) not in cell.values.items()}
    return cell_name(other) if other else reference.name


def differences_table(snapshot: Snapshot, findings: Findings) -> PrintedTable:
    plan = snapshot.plan
    in_order = (findings.comparisons[cell.name] for cell in plan.cells if cell.name in findings.comparisons)
    compared = [comparison for comparison in in_order if comparison.difference]
    pairs = [(snapshot.cells[comparison.cell], snapshot.cells[comparison.reference]) for comparison in compared]
    names = {axis: [label(cell.values.get(axis, "")) for cell, _ in pairs] for axis in plan.grid}
    names["reference"] = [_named_by_difference(reference, cell) for cell, reference in pairs]
    differences = [comparison.difference for comparison in compared if comparison.difference]
    ps = [comparison.p_adjusted or 0.0 for comparison in compared]
    columns = [
        *_name_columns(names),
        *_difference_columns(differences, [comparison.resolved for comparison in compared]),
        Column("p (Holm)", list(map(p_text, ps))),
    ]
    text = (
        f"The test {plan.metric} of each cell of {plan.name} against its reference, which is named by what it differs "
        "in. Intervals count both seeds and test documents, and are not corrected; p has Holm's correction."
        f"{_unfinished(snapshot)}"
    )
    whole_names = {"cell": [cell.name for cell, _ in pairs], "reference": [reference.name for _, reference in pairs]}
    numbers = pa.table({**whole_names, **_difference_numbers(differences), "p_adjusted": ps})
    return PrintedTable(f"{plan.name} differences", columns, text, numbers, "a difference that is resolved at 5%")
