"""Lay out differences and their intervals on a common axis, for the page to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator


@dataclass(frozen=True)
class Bar:
    title: str
    delta: float
    interval: tuple[float, float]
    marked: bool


@dataclass(frozen=True)
class IntervalPlot:
    bars: Sequence[Bar]
    ticks: list[float]

    @classmethod
    def of(cls, bars: Sequence[Bar]) -> "IntervalPlot":
        """Choose round ticks that take in every interval, and no difference."""
        bounds = [0, *(bound for bar in bars for bound in bar.interval)]
        low, high = (min(bounds), max(bounds)) if any(bounds) else (-0.01, 0.01)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls(bars, [round(float(tick), 12) for tick in ticks])

    def at(self, value: float) -> str:
        """Return where a value lies across the plot. A margin at each end leaves room for the ticks' labels."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{7 + 86 * share:.1f}%"
