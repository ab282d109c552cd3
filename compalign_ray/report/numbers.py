"""Write the report's numbers as text. A number that is missing becomes an empty text."""

from rich.filesize import decimal

from compalign_ray.report.statistics import wilson


def score_text(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def beside_text(name: str, value: float | None) -> str:
    """Write a further score. An RMSE has the unit of the labels, so it keeps three digits at any size."""
    if name == "rmse" and value and not 0.1 <= value < 1e6:
        return f"{value:.3g}"
    return score_text(value)


def points(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def interval_text(interval: tuple[float, float] | None) -> str:
    return f"{interval[0]:+z.3f} to {interval[1]:+z.3f}" if interval else ""


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def rate_text(count: int, total: int) -> str:
    if not total:
        return ""
    low, high = wilson(count, total)
    return f"{count}/{total} ({low:.0%} to {high:.0%})"


def size_text(size: int | None) -> str:
    return "" if size is None else decimal(size)


def time_text(milliseconds: float | None) -> str:
    """Give two digits, since a timing is no more exact than that."""
    if milliseconds is None:
        return ""
    return f"{milliseconds:,.0f} ms" if milliseconds >= 10 else f"{milliseconds:.2g} ms"
