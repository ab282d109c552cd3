"""How each kind of figure is drawn."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from compalign_ray.report.drawing import Plot, plot
from compalign_ray.report.intervals import Bar
from compalign_ray.report.statistics import expected_best
from compalign_ray.store.records import History

BLUE = "#1f5fa8"
GREY = "#9aa3ad"
ORANGE = "#c4581a"
MAX_LABELLED = 12
"""Up to this many cells, a plot of score against cost gives the rank of each."""


def _counted(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


@dataclass(frozen=True)
class Point:
    """One cell in a plot of score against cost."""

    rank: int
    title: str
    cost: float
    score: float
    tied: bool


def labelled(points: Sequence[Point]) -> list[Point]:
    """Return the cells that get their rank. Where there are many, those are the recommended and the cheapest tied."""
    cheapest = min((point for point in points if point.tied), key=lambda point: point.cost, default=None)
    return [point for point in points if point.rank == 1 or point is cheapest or len(points) <= MAX_LABELLED]


@plot
def score_by_cost(axes: Axes, points: Sequence[Point], cost: str, metric: str) -> None:
    for point in points:
        axes.plot(point.cost, point.score, "o", color=BLUE if point.tied else GREY, markersize=4, zorder=2 + point.tied)
        if point.rank == 1:
            axes.plot(point.cost, point.score, "o", color=ORANGE, fillstyle="none", markersize=9, zorder=4)
    for point in labelled(points):
        place = point.cost, point.score
        axes.annotate(str(point.rank), place, xytext=(0, 6), textcoords="offset points", ha="center", zorder=5)
    costs = [point.cost for point in points]
    axes.set(xscale="log", xlim=(min(costs) / 2, max(costs) * 2), xlabel=cost, ylabel=f"test {metric}")
    axes.margins(y=0.18)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 20 * min(costs) else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


@plot
def learning_curves(axes: Axes, histories: Sequence[History], leader: History, metric: str) -> None:
    for history in (*histories, leader):
        scores = [np.nan if record.dev_score is None else record.dev_score for record in history.epochs]
        colour, width = (BLUE, 2) if history is leader else (GREY, 0.8)
        axes.plot(range(1, len(scores) + 1), scores, ".-", color=colour, linewidth=width, markersize=3)
        if history.pruned:
            axes.plot(len(scores), scores[-1], "x", color=ORANGE)
    _counted(axes, "epoch", f"dev {metric}")


@plot
def best_by_budget(axes: Axes, scores: Sequence[float], limits: tuple[float, float], metric: str) -> None:
    budgets = np.unique(np.linspace(1, len(scores), 40).round())
    axes.plot(budgets, expected_best(scores, budgets), ".-", color=BLUE)
    axes.set_ylim(limits[0] - 0.005, limits[1] + 0.005)
    _counted(axes, "trials", f"expected best dev {metric}")


@plot
def discriminator(axes: Axes, accuracies: Sequence[float], chance: float) -> None:
    axes.plot(range(1, len(accuracies) + 1), accuracies, ".-", color=BLUE)
    axes.axhline(chance, color=GREY, linestyle="--", label="chance")
    axes.set_ylim(0, 1.02)
    axes.legend(loc="lower right")
    _counted(axes, "epoch", "discriminator's accuracy")


@plot
def latents(axes: Axes, views: Mapping[str, np.ndarray]) -> None:
    dots = [axes.plot(*points.T, ".", markersize=3, alpha=0.6)[0] for points in views.values()]
    axes.legend(dots, list(views), markerscale=3, handletextpad=0, loc="upper right")
    axes.set(xlabel="first component", ylabel="second component")


def intervals(bars: Sequence[Bar], metric: str) -> Plot:
    """Plot differences with their intervals, one below the other."""
    titles = [textwrap.fill(bar.title, 55) for bar in bars]
    # Each bar has a line for each line of its title, and half a line more.
    heights = np.array([title.count("\n") + 1.5 for title in titles])
    places = heights.cumsum() - heights / 2

    def draw(axes: Axes) -> None:
        axes.axvline(0, color="black", linewidth=0.6)
        for bar, title, place in zip(bars, titles, places, strict=True):
            colour = BLUE if bar.marked else GREY
            axes.plot(bar.interval, (place, place), color=colour)
            # A filled mark survives printing in black and white.
            axes.plot(bar.delta, place, "o", color=colour, markersize=4.5, mfc=colour if bar.marked else "white")
            axes.text(-0.03, place, title, transform=axes.get_yaxis_transform(), ha="right", va="center", size=8)
        axes.set(yticks=[], ylim=(heights.sum(), 0), xlabel=f"difference in {metric}, with its 95% interval")
        axes.spines.left.set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    return Plot(draw, height=0.2 + 0.18 * heights.sum())
