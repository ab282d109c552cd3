"""The report's figures, each as an SVG in a data URL."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from compalign_ray.report.statistics import expected_best
from compalign_ray.store.records import History

BLUE = "#1f5fa8"
GREY = "#9aa3ad"
ORANGE = "#c4581a"
MAX_LABELLED = 12
"""Up to this many cells, a plot of score against cost gives the rank of each."""
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "compalign",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _figure(draw: Callable[..., None]) -> Callable[..., str]:
    @wraps(draw)
    def render(*arguments: Any) -> str:
        with matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=(3.3, 2.3))
            buffer = io.BytesIO()
            figure.subplots_adjust(left=0.19, right=0.97, bottom=0.19, top=0.96)
            draw(figure.subplots(), *arguments)
            figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    return render


def _counted(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


@dataclass(frozen=True)
class Point:
    """One cell in a plot of score against cost."""

    rank: int
    cost: float
    score: float
    tied: bool


@_figure
def score_by_cost(axes: Axes, points: Sequence[Point], cost: str, metric: str) -> None:
    """Draw each cell. Where there are many, only the recommended and the cheapest tied cell get their rank."""
    cheapest = min((point for point in points if point.tied), key=lambda point: point.cost, default=None)
    for point in points:
        axes.plot(point.cost, point.score, "o", color=BLUE if point.tied else GREY, markersize=4, zorder=2 + point.tied)
        if point.rank == 1:
            axes.plot(point.cost, point.score, "o", color=ORANGE, fillstyle="none", markersize=9, zorder=4)
        if point.rank == 1 or point is cheapest or len(points) <= MAX_LABELLED:
            place = point.cost, point.score
            axes.annotate(str(point.rank), place, xytext=(0, 6), textcoords="offset points", ha="center", zorder=5)
    costs = [point.cost for point in points]
    axes.set(xscale="log", xlim=(min(costs) / 2, max(costs) * 2), xlabel=cost, ylabel=f"test {metric}")
    axes.margins(y=0.18)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 20 * min(costs) else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


@_figure
def learning_curves(axes: Axes, histories: Sequence[History], leader: History, metric: str) -> None:
    for history in (*histories, leader):
        scores = [np.nan if record.dev_score is None else record.dev_score for record in history.epochs]
        colour, width = (BLUE, 2) if history is leader else (GREY, 0.8)
        axes.plot(range(1, len(scores) + 1), scores, ".-", color=colour, linewidth=width, markersize=3)
        if history.pruned:
            axes.plot(len(scores), scores[-1], "x", color=ORANGE)
    _counted(axes, "epoch", f"dev {metric}")


@_figure
def best_by_budget(axes: Axes, scores: Sequence[float], limits: tuple[float, float], metric: str) -> None:
    budgets = np.unique(np.linspace(1, len(scores), 40).round())
    axes.plot(budgets, expected_best(scores, budgets), ".-", color=BLUE)
    axes.set_ylim(limits[0] - 0.005, limits[1] + 0.005)
    _counted(axes, "trials", f"expected best dev {metric}")


@_figure
def discriminator(axes: Axes, accuracies: Sequence[float], chance: float) -> None:
    axes.plot(range(1, len(accuracies) + 1), accuracies, ".-", color=BLUE)
    axes.axhline(chance, color=GREY, linestyle="--", label="chance")
    axes.set_ylim(0, 1.02)
    axes.legend(loc="lower right")
    _counted(axes, "epoch", "discriminator's accuracy")


@_figure
def latents(axes: Axes, views: Mapping[str, np.ndarray]) -> None:
    dots = [axes.plot(*points.T, ".", markersize=3, alpha=0.6)[0] for points in views.values()]
    axes.legend(dots, list(views), markerscale=3, handletextpad=0, loc="upper right")
    axes.set(xlabel="first component", ylabel="second component")
