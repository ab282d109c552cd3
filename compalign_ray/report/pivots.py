"""Test scores with some axes of the grid down the side, and another along the top."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pyarrow as pa

from compalign_ray.errors import InputError, suggest
from compalign_ray.report.findings import Findings
from compalign_ray.report.numbers import score_text
from compalign_ray.report.printed import Column, PrintedTable, Role
from compalign_ray.report.tables import cell_row
from compalign_ray.store.records import DERIVED, label
from compalign_ray.store.snapshot import Snapshot

NOT_APPLICABLE = "n/a"
"""This stands for the value of an axis that a cell does not have, such as the views of a model that reads none."""


@dataclass(frozen=True)
class CellScore:
    values: Mapping[str, Any]
    """The cell's value on each axis that applies to it."""
    mean: float | None
    spread: float | None
    tied: bool
    collapsed: bool

    def value(self, axis: str) -> str:
        return label(self.values[axis]) if axis in self.values else NOT_APPLICABLE


@dataclass(frozen=True)
class GridScores:
    """The test score of each cell of a study, or of each cell on each of its tasks."""

    study: str
    metric: str
    cells: Sequence[CellScore]
    remarks: Sequence[str] = ()
    """Sentences for the caption of any table of these scores."""

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for cell in self.cells for axis in cell.values))


def cell_scores(snapshot: Snapshot, findings: Findings, **further_axes: str) -> list[CellScore]:
    scores = []
    for cell in snapshot.plan.cells:
        row = cell_row(snapshot, cell, findings)
        values = {**further_axes, **cell.values, **({"views": cell.views} if cell.views else {})}
        tied = len(findings.tied) > 1 and findings.tied.get(cell.name, False)
        scores.append(CellScore(values, row["test_mean"], row["test_std"], tied, row["collapsed"]))
    return scores


def _check_axes(axes: Sequence[str], known: Sequence[str]) -> None:
    for axis in axes:
        if axis not in known:
            raise InputError(f"The study has no axis {axis!r} to pivot on. {suggest(axis, known)}")
        if axes.count(axis) > 1:
            raise InputError(f"The pivot names {axis!r} twice. Choose different axes from: {', '.join(known)}.")


def _mean(cells: Sequence[CellScore]) -> float | None:
    means = [cell.mean for cell in cells if cell.mean is not None]
    return fmean(means) if means else None


def _text(cells: Sequence[CellScore], *, with_spread: bool) -> str:
    if not (text := score_text(_mean(cells))):
        return ""
    if with_spread and cells[0].spread is not None:
        text += f" ± {score_text(cells[0].spread)}"
    return text + "†" * any(cell.collapsed for cell in cells) + "‡" * any(cell.mean is None for cell in cells)


def _heading(axis: str, cell: CellScore) -> str:
    """A number says nothing without its axis."""
    return f"{axis}={cell.value(axis)}" if isinstance(cell.values.get(axis), int | float) else cell.value(axis)


def _averaged_axes(known: Sequence[str], entries: Sequence[Sequence[CellScore]]) -> list[str]:
    return [axis for axis in known if any(len({cell.value(axis) for cell in cells}) > 1 for cells in entries)]


def _caption(scores: GridScores, axes: Sequence[str], averaged: Sequence[str], columns: Sequence[Column]) -> str:
    sentences = [f"Test {scores.metric} of {scores.study}, by {', '.join(axes[:-1])} (rows) and {axes[-1]} (columns)."]
    sentences += scores.remarks
    if averaged:
        sentences.append(f"An entry is the mean of its cells, over {', '.join(averaged)}.")
    texts = "".join(text for column in columns for text in column.texts)
    legend = {
        "±": "± is the s.d. over seeds.",
        "†": "† has a cell that collapsed to one answer.",
        "‡": "‡ lacks a cell that has no test score.",
    }
    return " ".join([*sentences, *(sentence for mark, sentence in legend.items() if mark in texts)])


def pivot(scores: GridScores, rows: Sequence[str], columns: str) -> PrintedTable:
    """Tabulate the mean score of the cells that have each combination of values."""
    axes = [*rows, columns]
    if not rows:
        raise InputError(f"A pivot needs an axis for its rows. Choose from: {', '.join(scores.axes)}.")
    _check_axes(axes, scores.axes)
    entries: dict[tuple[tuple[str, ...], str], list[CellScore]] = defaultdict(list)
    for cell in scores.cells:
        # An ensemble holds other cells, so a mean with those would count them twice.
        if "model" in axes or cell.values.get("model") not in DERIVED:
            entries[tuple(map(cell.value, rows)), _heading(columns, cell)].append(cell)
    sides = list(dict.fromkeys(side for side, _ in entries))
    averaged = _averaged_axes(scores.axes, list(entries.values()))
    names = [Column(axis, [side[place] for side in sides], Role.NAME) for place, axis in enumerate(rows)]
    arrays = [pa.array(column.texts, pa.string()) for column in names]
    results = []
    for heading in dict.fromkeys(heading for _, heading in entries):
        found = [entries.get((side, heading), []) for side in sides]
        bold = set() if averaged else {row for row, cells in enumerate(found) if any(cell.tied for cell in cells)}
        results.append(Column(heading, [_text(cells, with_spread=not averaged) for cells in found], bold=bold))
        arrays.append(pa.array(map(_mean, found), pa.float64()))
    table = [*names, *results]
    numbers = pa.table(arrays, names=[column.heading for column in table])
    tied = "a cell that is tied for best on its task" if "task" in axes else "a cell that is tied for best"
    name = " ".join([scores.study, *rows, "by", columns])
    return PrintedTable(name, table, _caption(scores, axes, averaged, results), numbers, tied)
