"""Tables for a notebook to display."""

from collections.abc import Collection, Iterable, Sequence
from html import escape

MAX_ROWS = 30
"""A display shows at most this many rows of predictions."""


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], bold: Collection[tuple[int, int]] = ()) -> str:
    """Return a table whose cells stay text. `bold` has the row and the column of each cell that is bold."""

    def entry(row: int, place: int, text: str) -> str:
        return f"<b>{escape(text)}</b>" if (row, place) in bold else escape(text)

    body = "".join(
        _row("td", (entry(row, place, text) for place, text in enumerate(cells))) for row, cells in enumerate(rows)
    )
    return html_block(f"<table><thead>{_row('th', map(escape, header))}</thead><tbody>{body}</tbody></table>")


def html_paragraph(text: str) -> str:
    return html_block(f"<p>{escape(text)}</p>")


def html_block(content: str) -> str:
    """These classes keep a notebook from typesetting what stands between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"
