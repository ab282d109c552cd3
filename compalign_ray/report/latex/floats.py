"""Write a table as LaTeX's floats."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from compalign_ray.errors import InputError
from compalign_ray.report.latex.layout import GAP, SPREAD, Panel, SetColumn, fitted, panel_width
from compalign_ray.report.latex.text import latex_text, stand_ins
from compalign_ray.report.printed import Column, PrintedTable, Role, slug

WIDTH = 12.1
"""The centimetres that the text takes in LaTeX's `article`, which has the narrowest of the usual pages."""
LEAST_WIDTH = 5.0
ONE_OF_TWO_COLUMNS = 7.6
"""A table of more centimetres than this spans both columns of a paper that has two."""
POINTS_IN_A_CM = 28.45
MAX_LINES = 40
"""A table with more lines than this goes on in a further float."""
_RULE = r"\noalign{\vskip 1pt}\hline\noalign{\vskip 2pt}"


def latex(table: PrintedTable, label: str | None = None, width: float | None = None) -> str:
    """Return a table that is at most `width` centimetres wide."""
    label = f"tab:{slug(table.name)}" if label is None else label
    width = WIDTH if width is None else width
    _check(label, width)
    panels = fitted(table.columns, width * POINTS_IN_A_CM)
    shown = [column.column for panel in panels for column in panel]
    caption = replace(table, columns=shown).explained()
    is_wide = max(map(panel_width, panels)) > ONE_OF_TWO_COLUMNS * POINTS_IN_A_CM
    environment = "table*" if is_wide else "table"
    fonts = stand_ins("".join([caption, *table.headings, *(text for row in table.rows for text in row)]))
    # A list of tables is set without the stand-ins, so it gets a title that needs none.
    listed = f"[{slug(table.name).replace('-', ' ')}]" if fonts else ""
    lines = _left_out(table, shown, width)
    for number, tabulars in enumerate(_pages(panels)):
        ending = rf"\caption{listed}{{{latex_text(caption)}}}" + f"\n\\label{{{label}}}"
        lines += [
            rf"\begin{{{environment}}}[tp]",
            *fonts,
            rf"\centering\fontsize{{8}}{{10}}\selectfont\frenchspacing\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
            "\n\\par\\medskip\n".join(tabulars),
            rf"\caption[Continued]{{Table~\ref{{{label}}}, continued.}}" if number else ending,
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _check(label: str, width: float) -> None:
    if not re.fullmatch(r"[\w:./+-]+", label, re.ASCII):
        raise InputError(f"LaTeX cannot take the label {label!r}. Use letters, digits and : . - _, as in tab:results.")
    if not LEAST_WIDTH <= width <= 100:
        raise InputError(f"A table cannot be {width:g} cm wide. Give a width from {LEAST_WIDTH:g} to 100 centimetres.")


def _left_out(table: PrintedTable, shown: Sequence[Column], width: float) -> list[str]:
    missing = [column.heading for column in table.columns if column.role is not Role.NAME and column not in shown]
    headings = " ".join(", ".join(missing).split())
    return [f"% Left out to fit {width:g} cm: {headings}. --columns and --width bring them back."] if missing else []


def _pages(panels: Sequence[Panel]) -> list[list[str]]:
    """Return the tabulars of each float."""
    pages: list[list[str]] = []
    used = MAX_LINES
    for panel in panels:
        for rows, height in _row_runs(panel):
            if used + height > MAX_LINES:
                pages.append([])
                used = 0
            pages[-1].append(_tabular(panel, rows))
            used += height + 1
    return pages


def _row_runs(panel: Panel) -> Iterator[tuple[range, int]]:
    """Yield runs of rows that fit on a page, each with its number of lines."""
    heading = max(len(column.heading) for column in panel)
    count = len(panel[0].rows)
    start, height = 0, heading
    for row in range(count):
        lines = max(len(column.rows[row]) for column in panel)
        if row > start and height + lines > MAX_LINES:
            yield range(start, row), height
            start, height = row, heading
        height += lines
    yield range(start, count), height


def _alignment(column: Column) -> str:
    """Scores with and without a spread line up at the left, as names do."""
    is_ragged = any(mark in text for text in column.texts for mark in "±†‡§")
    return "l" if column.role is Role.NAME or is_ragged else "r"


def _group_starts(column: Column) -> set[int]:
    """Return the rows at which a new name starts, if the names come in runs."""
    starts = {next(rows) for _, rows in groupby(range(len(column.texts)), column.texts.__getitem__)}
    return starts if column.role is Role.NAME and len(starts) < len(column.texts) else set()


def _tabular(panel: Panel, rows: range) -> str:
    alignments = [_alignment(column.column) for column in panel]
    headings = (
        _stacked(map(latex_text, column.heading), "b", side) for column, side in zip(panel, alignments, strict=True)
    )
    lines = [rf"\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}", _RULE, _row(headings), _RULE]
    starts = _group_starts(panel[0].column)
    for row in rows:
        if row in starts and row > rows.start:
            lines.append(r"\noalign{\vskip 3pt}")
        lines.append(_row(_entry(column, row) for column in panel))
    return "\n".join([*lines, _RULE, r"\end{tabular}"])


def _row(entries: Iterable[str]) -> str:
    return " & ".join(entries) + r" \\"


def _stacked(lines: Iterable[str], anchor: str, side: str) -> str:
    first, *others = lines
    if not others:
        return first
    body = r"\\ ".join([first, *others])
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"


def _entry(column: SetColumn, row: int) -> str:
    def styled(text: str) -> str:
        return rf"\textbf{{{latex_text(text)}}}" if text and row in column.column.bold else latex_text(text)

    def number(line: str) -> str:
        text = re.sub(r"(?<![\w.])-(?=\d)", "\N{MINUS SIGN}", line)
        if match := SPREAD.fullmatch(text):
            level = "_" if match[1] else "^"  # below its score, a spread is raised towards it
            return rf"{styled(match[1])}${level}{{\pm {match[2]}}}${latex_text(match[3])}"
        return styled(text)

    return _stacked(map(styled if column.column.role is Role.NAME else number, column.rows[row]), "t", "l")
