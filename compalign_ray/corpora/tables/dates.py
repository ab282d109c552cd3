"""Read a column of dates as people and programs save them. The order of day and month is never guessed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil import parser

from compalign_ray.corpora.tables.labels import MISSING

DateOrder = Literal["day-first", "month-first", "year-first"]
_FIELDS: dict[DateOrder, tuple[int, int, int]] = {
    "day-first": (2, 1, 0),
    "month-first": (2, 0, 1),
    "year-first": (0, 1, 2),
}
"""The places of the year, the month and the day among three numbers."""
_THREE_NUMBERS = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{1,2})(?![\d:])")
_NUMBER = re.compile(r"\d+([.,]\d+)?([eE]\+?\d{1,2})?")
_COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EXCEL_START = datetime(1899, 12, 30, tzinfo=UTC)
_NO_YEAR = datetime(4, 1, 1)
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
"""Hours ahead of UTC. A time in any other named zone, or in none, is read as UTC."""


class DateFault(ValueError):
    def __init__(self, cell: str, message: str) -> None:
        super().__init__(f"{cell[:60]!r} {message}")
        self.cell = cell


def read_dates(cells: list[str], order: DateOrder | None = None) -> list[float | None]:
    """Return the seconds since 1970 of each of one file's cells, or None for a gap.

    Args:
        cells: The column. A date such as 13/02/2024 settles how all the others in it are read.
        order: How to read a date such as 01/02/2024 if no cell settles that.

    Raises:
        DateFault: If a cell is no date, or could be two.

    Example:
        >>> read_dates(["02/01/1970", "13/01/1970", "1970-01-01 00:01", ""])
        [86400.0, 1036800.0, 60.0, None]
    """
    distinct = [cell for cell in dict.fromkeys(cells) if cell.lower() not in (*MISSING, "nat")]
    numeric = {cell: match for cell in distinct if (match := _THREE_NUMBERS.search(cell))}
    settled = _order_of(numeric, order)
    seconds = {}
    for cell in distinct:
        match = numeric.get(cell)
        text = f"{cell[: match.start()]}{_day(match, settled)}{cell[match.end() :]}" if match else cell
        try:
            moment = _moment(text.replace("\u202f", " ").replace("\xa0", " "))
            seconds[cell] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, ArithmeticError):
            raise DateFault(cell, "is not a date. Write it as in 2024-12-31 14:30, or leave the cell empty") from None
    return [seconds.get(cell) for cell in cells]


def _day(match: re.Match[str], order: DateOrder) -> str | None:
    """Return three numbers as an ISO date, or None if they are no day in that order."""
    year, month, day = (match.group(1, 3, 4)[place] for place in _FIELDS[order])
    try:
        full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
        return datetime(full_year, int(month), int(day)).date().isoformat()
    except ValueError:
        return None


def _order_of(numeric: Mapping[str, re.Match[str]], given: DateOrder | None) -> DateOrder:
    """Return the one order in which all the dates exist, or else the `given` one."""
    first_of_day = {match[0]: cell for cell, match in list(numeric.items())[::-1]}
    numeric = {cell: match for cell, match in numeric.items() if first_of_day[match[0]] == cell}
    matches = numeric.values()
    orders: list[DateOrder] = ["day-first", "month-first"]
    # A year of two digits may lead, but only if the last number varies more than the first, as days do.
    if given == "year-first" or len({match[4] for match in matches}) > len({match[1] for match in matches}):
        orders.append("year-first")
    settling = ""
    for cell, match in numeric.items():
        possible = [order for order in orders if _day(match, order)]
        if not possible and any(_day(match, order) for order in _FIELDS) and settling:
            raise DateFault(cell, f"has day and month in another order than {settling!r}. Write all dates in one way")
        if not possible:
            raise DateFault(cell, "is no day of the calendar. Correct it, or leave the cell empty")
        if possible != orders:
            orders, settling = possible, cell
    if given in orders:
        return given
    if "year-first" not in orders and all(match[2] == "." for match in matches):  # nobody writes month.day.year
        return orders[0]
    for cell, match in numeric.items():
        if len(readings := {_day(match, order) for order in orders}) > 1:
            raise DateFault(
                cell,
                f"could be {' or '.join(sorted(map(str, readings)))}, and no date in the file settles which. "
                f"Set task.date_order (init's --date-order) to {' or '.join(orders)}",
            )
    return orders[0]


def _moment(text: str) -> datetime:
    if _NUMBER.fullmatch(text):
        return _counted(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # JavaScript writes "GMT+0100 (Central European Time)", whose sign dateutil would turn round.
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)| \(.*\)$", "", text)
    moment = parser.parse(text, default=_NO_YEAR, tzinfos=_offset)
    if moment.year == _NO_YEAR.year:
        raise ValueError(text)
    return moment


def _offset(zone: str | None, offset: int | None) -> int:
    return 3600 * _ZONES.get(zone or "", 0) if offset is None else offset


def _counted(text: str) -> datetime:
    """Read a date without separators, one of Excel's day numbers, or Unix time in seconds or any finer unit."""
    if text.isdecimal() and len(text) in _COMPACT and text.startswith(("19", "20")):
        return datetime.strptime(text, _COMPACT[len(text)])
    number = float(text.replace(",", "."))
    if 10_000 <= number < 100_000:
        return _EXCEL_START + timedelta(days=number)
    if not 1e8 <= number < 1e20:
        raise ValueError(text)
    while number >= 1e11:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)
