"""Fit a table's columns to a page: break lines, leave out what can be spared, and split what is still too wide."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from compalign_ray.report.latex.text import text_width
from compalign_ray.report.printed import Column, Role

GAP = 8.0
"""The points between two columns."""
SUBSCRIPT_NARROWS = 0.87
NAMES_ROOM = 100.0
"""A table is split rather than leave its names fewer points than this."""
NARROWEST = 60.0
"""A heading's word is not broken below so many points. Columns of names that would have fewer are joined."""
SPREAD = re.compile(r"(\S*) ?± ([\d.]+)(.*)")
"""A score, its standard deviation, and any marks. On a line of its own, the standard deviation has no score."""
INDENT = "\N{EN SPACE}"
"""The later lines of a name start with this."""
_WORDS = re.compile(r"(?<= )(?! )")
_PARTS = re.compile(r"(?<=[ ,/:_=+-])(?=[^ \d])|(?<=\w)(?=\()")


@dataclass(frozen=True)
class SetColumn:
    """A column whose heading and rows are broken into lines."""

    column: Column
    heading: list[str]
    rows: list[list[str]]
    width: float


Panel = list[SetColumn]
"""The columns that stand side by side."""


def _entry_width(text: str, *, bold: bool) -> float:
    if match := SPREAD.fullmatch(text):
        return text_width(match[1] + match[3], bold=bold) + SUBSCRIPT_NARROWS * text_width(f"±{match[2]}")
    return text_width(text, bold=bold)


def _pieces(text: str, fits: Callable[[str], bool], breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Cut a text at the first kind of break, a piece that is too wide at the next kind, and in the end anywhere."""
    if not breaks:
        yield from text
        return
    for piece in breaks[0].split(text):
        yield from [piece] if fits(piece) else _pieces(piece, fits, breaks[1:])


def _broken(text: str, width: float, *, bold: bool = False, indent: str = "") -> list[str]:
    def fits(line: str) -> bool:
        return text_width(line.rstrip(), bold=bold) <= width

    if fits(text):
        return [text]
    lines = [""]
    for piece in _pieces(text, lambda piece: fits(indent + piece), (_WORDS, _PARTS)):
        if lines[-1].strip() and not fits(lines[-1] + piece):
            lines.append(indent)
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _lines(column: Column, row: int, most: float, *, spread_below: bool) -> list[str]:
    text = column.texts[row]
    if column.role is Role.NAME:
        return _broken(text, most, bold=row in column.bold, indent=INDENT)
    match = SPREAD.fullmatch(text)
    return [match[1] + match[3], f"± {match[2]}"] if match and spread_below else [text]


def _set(column: Column, most: float, *, low_heading: bool, spread_below: bool) -> SetColumn:
    """Set a column in at most so many points. Unless the heading is to be low, it is made as narrow as the rows."""
    rows = [_lines(column, row, most, spread_below=spread_below) for row in range(len(column.texts))]
    width = max(_entry_width(line, bold=row in column.bold) for row, lines in enumerate(rows) for line in lines)
    longest_word = min(max(map(text_width, column.heading.split(" "))), NARROWEST)
    heading = _broken(column.heading, most if low_heading else min(most, max(width, longest_word)))
    return SetColumn(column, heading, rows, max(width, *map(text_width, heading)))


def _panel(columns: Sequence[Column], most: float, *, low_headings: bool = False, spreads_below: bool = False) -> Panel:
    return [_set(column, most, low_heading=low_headings, spread_below=spreads_below) for column in columns]


def panel_width(panel: Panel) -> float:
    return sum(column.width + GAP for column in panel) - GAP


def _without_last(columns: Sequence[Column], role: Role) -> Iterator[list[Column]]:
    """Yield the columns with one fewer of a role each time. One that is not a name is always left."""
    kept = list(columns)
    for place in reversed(range(len(kept))):
        if kept[place].role is role and sum(column.role is not Role.NAME for column in kept) > 1:
            del kept[place]
            yield list(kept)


def _joined(names: Sequence[Column]) -> Column:
    texts = [", ".join(filter(None, row)) for row in zip(*(column.texts for column in names), strict=True)]
    return Column(", ".join(column.heading for column in names), texts, Role.NAME, names[0].bold)


def _narrowed(names: Sequence[Column], room: float) -> Panel:
    """Break the lines of the widest names until all of them fit the room."""
    most = room
    while most >= NARROWEST:
        if panel_width(panel := _panel(names, most)) <= room:
            return panel
        most = max(column.width for column in panel) - 4 if most == room else most - 4
    return _panel([_joined(names)], room) if names else []


def _split(names: Panel, numbers: Panel, width: float) -> list[Panel]:
    """Deal the numbers into as few panels as will fit, each with the names, and as evenly as can be."""
    panels = [names]
    together = [place for place, number in enumerate(numbers) if not (place and number.column.follows)]
    for starts in (together, range(len(numbers))):
        for count in range(1, len(starts) + 1):
            bounds = [*(starts[math.ceil(len(starts) * part / count)] for part in range(count)), len(numbers)]
            panels = [names + numbers[start:stop] for start, stop in pairwise(bounds)]
            if all(panel_width(panel) <= width for panel in panels):
                return panels
    return panels


def _height(panel: Panel) -> int:
    return sum(max(map(len, row)) for row in zip(*([column.heading, *column.rows] for column in panel), strict=True))


def _tight_layouts(fewest: Sequence[Column], needed: Sequence[Column], width: float) -> Iterator[list[Panel]]:
    """Yield ways to set a table whose names have to be broken: its fewest columns in one panel, or more in several."""
    names = [column for column in needed if column.role is Role.NAME]
    least_room = min(NAMES_ROOM, 0.4 * width, panel_width(_panel(names, width)))
    for below in (False, True):
        few, more = (
            _panel([column for column in some if column.role is not Role.NAME], width / 2, spreads_below=below)
            for some in (fewest, needed)
        )
        if (room := width - GAP - panel_width(few)) >= least_room:
            yield [_narrowed(names, room) + few]
        for share in (0.7, 0.55, 0.4, 0.3):
            yield _split(_narrowed(names, max(share * width, least_room)), more, width)


def fitted(columns: Sequence[Column], width: float) -> list[Panel]:
    """Return the first of these that fits: all columns, fewer of them, fewer with broken lines, or several panels."""
    choices = [list(columns), *_without_last(columns, Role.OPTIONAL)]
    needed = choices[-1]
    choices += _without_last(needed, Role.DETAIL)
    for choice in choices:
        for low_headings in (True, False):
            if panel_width(panel := _panel(choice, width, low_headings=low_headings)) <= width:
                return [panel]
    return min(_tight_layouts(choices[-1], needed, width), key=lambda panels: _faults(panels, width))


def _faults(panels: Sequence[Panel], width: float) -> tuple[int, ...]:
    """Rate a layout, the worst fault first: too wide, a column parted from its own, many panels, many lines."""
    firsts = (next((it.column for it in panel if it.column.role is not Role.NAME), None) for panel in panels[1:])
    is_parted = any(column and column.follows for column in firsts)
    return max(map(panel_width, panels)) > width, is_parted, len(panels), sum(map(_height, panels))
