"""Draw a figure as SVG for the page, or as PDF for a paper."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "compalign",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse the default, Type 3
    "pdf.use14corefonts": False,
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A figure that has yet to be drawn."""

    draw: Callable[[Axes], None]
    height: float = 2.3
    """In inches."""
    key: Sequence[str] = ()
    """The lines that a PDF has beneath the figure, since it has no page around it."""

    def _drawn(self) -> Figure:
        figure = Figure(figsize=(3.3, self.height))
        figure.subplots_adjust(left=0.19, right=0.97, bottom=0.19, top=0.96)
        self.draw(figure.subplots())
        return figure

    def data_url(self) -> str:
        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            self._drawn().savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    def pdf(self) -> bytes:
        """Return a PDF that embeds its fonts. It has no date, so the same study gives the same bytes."""
        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            figure = self._drawn()
            figure.text(0.03, -0.02, "\n".join(self.key), va="top", size=7)
            _spell_missing_letters(figure)
            figure.savefig(buffer, format="pdf", bbox_inches="tight", pad_inches=0.03, metadata={"CreationDate": None})
        return buffer.getvalue()


def _spell_missing_letters(figure: Figure) -> None:
    """Write a character that none of the fonts has by its number, since all of those would be the same box."""
    families = (font_manager.FontProperties(family=[family]) for family in matplotlib.rcParams["font.family"])
    known = {ord("\n")}.union(*(font_manager.get_font(font_manager.findfont(one)).get_charmap() for one in families))
    for text in figure.findobj(Text):
        text.set_text("".join(mark if ord(mark) in known else f"[U+{ord(mark):04X}]" for mark in text.get_text()))


def plot(draw: Callable[..., None]) -> Callable[..., Plot]:
    """Turn a function that draws on axes into one that takes its other arguments, and returns a Plot."""

    @wraps(draw)
    def planned(*arguments: Any) -> Plot:
        return Plot(lambda axes: draw(axes, *arguments))

    return planned
