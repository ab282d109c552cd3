"""Tables for a notebook to display."""

from collections.abc import Iterable, Sequence
from html import escape

MAX_ROWS = 30
"""A display shows at most this many rows of predictions."""


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose cells stay text."""
    body = "".join(_row("td", row) for row in rows)
    return html_block(f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>")


def html_paragraph(text: str) -> str:
    return html_block(f"<p>{escape(text)}</p>")


def html_block(content: str) -> str:
    """These classes keep a notebook from typesetting what stands between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
