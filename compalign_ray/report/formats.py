"""Write a table in each format."""

from collections.abc import Callable, Iterable, Sequence
from html import escape

import pyarrow as pa

from compalign_ray.html_table import html_paragraph, html_table
from compalign_ray.report.escaping import csv_line, markdown_text, spreadsheet_text
from compalign_ray.report.latex.floats import latex
from compalign_ray.report.printed import Column, PrintedTable, Role


def _markdown_line(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def _markdown_entries(column: Column) -> list[str]:
    texts = map(markdown_text, column.texts)
    return [f"**{text.strip()}**" if text and row in column.bold else text for row, text in enumerate(texts)]


def markdown(table: PrintedTable) -> str:
    lines = [
        _markdown_line(map(markdown_text, table.headings)),
        _markdown_line("---" if column.role is Role.NAME else "---:" for column in table.columns),
        *map(_markdown_line, zip(*map(_markdown_entries, table.columns), strict=True)),
        "",
        markdown_text(table.explained()),
    ]
    return "\n".join(lines) + "\n"


def html(table: PrintedTable) -> str:
    """Return a table and its caption, for a page or a notebook."""
    bold = {(row, place) for place, column in enumerate(table.columns) for row in column.bold}
    return html_table(table.headings, table.rows, bold) + html_paragraph(table.explained())


def html_page(table: PrintedTable) -> str:
    style = "table { border-collapse: collapse } th, td { text-align: left; padding: .2em .6em }"
    head = f'<meta charset="utf-8"><title>{escape(table.name)}</title><style>{style}</style>'
    return f'<!doctype html>\n<html lang="en">{head}\n{html(table)}\n</html>\n'


def csv_text(table: pa.Table) -> str:
    rows = [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
    return "".join(csv_line(map(spreadsheet_text, row)) for row in rows)


def written(
    table: PrintedTable, form: str, columns: Sequence[str] = (), label: str | None = None, width: float | None = None
) -> str:
    """Return a table's text in a format. Only LaTeX reads `label` and `width`."""
    writers: dict[str, Callable[[], str]] = {
        "markdown": lambda: markdown(table.tidied(columns)),
        "latex": lambda: latex(table.tidied(columns), label, width),
        "html": lambda: html_page(table.tidied(columns)),
        "csv": lambda: csv_text(table.chosen_numbers(columns)),
    }
    return writers[form]()
