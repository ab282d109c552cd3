"""Labels that are given as a mark for each class: in a column for each, or as a vector of zeros and ones."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from compalign_ray.corpora.tables.labels import HIDDEN, MISSING, NUMBER

_ON = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|y|x", re.IGNORECASE)
_OFF = re.compile(r"0([.,]0*)?(e\+?0+)?|false|no|n", re.IGNORECASE)
_BETWEEN_ITEMS = re.compile(r"""[\s,;|"']+""")


def is_on(cell: str) -> bool:
    return bool(_ON.fullmatch(cell))


def is_off(cell: str) -> bool:
    return bool(_OFF.fullmatch(cell))


def is_unknown(cell: str) -> bool:
    return cell.lower() in MISSING or cell.removesuffix(".0") == HIDDEN


def marked(names: Sequence[str], marks: Sequence[str]) -> str | None:
    """Return the names whose marks are on, as a cell with a list, or None if a mark is missing or withheld."""
    for name, mark in zip(names, marks, strict=True):
        if not (is_on(mark) or is_off(mark) or is_unknown(mark)):
            raise ValueError(
                f"the mark for the label {name!r} is {mark[:60]!r}. Write 1 or true where a label holds, and 0 or "
                "false where it does not"
            )
    if any(map(is_unknown, marks)):
        return None
    return json.dumps([name for name, mark in zip(names, marks, strict=True) if is_on(mark)], ensure_ascii=False)


def vector_items(cell: str) -> list[str]:
    """Return the items of a vector, as JSON, Python or numpy writes one."""
    return list(filter(None, _BETWEEN_ITEMS.split(cell.strip("[]()"))))


def vector_width(cells: Mapping[str, int]) -> int:
    """Return the length of the vectors in a column, given the count of each cell, or 0 if it holds something else.

    A list of class numbers names no class twice, which a vector of three zeros and ones has to.
    """
    widths: Counter[int] = Counter()
    pairs = set()
    rows = 0
    for cell, count in cells.items():
        items = vector_items(cell)
        if is_unknown(cell) or not items:
            continue
        rows += count
        if len(items) > 2 and all(map(_is_share, items)):
            widths[len(items)] += count
        elif len(items) == 2 and cell[0] in "[(" and all(is_on(item) or is_off(item) for item in items):
            widths[2] += count
            pairs.add(tuple(map(is_on, items)))
    width, count = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    if width == 2:  # [0, 1] can be the classes 0 and 1
        return 2 if count == rows and pairs != {(False, True)} else 0
    return width if count > rows / 2 else 0


def _is_share(item: str) -> bool:
    """Tell whether an item is a truth value or a number from 0 to 1. A vector of probabilities is no list either."""
    return item.lower() in ("true", "false") or (bool(NUMBER.fullmatch(item)) and 0 <= float(item) <= 1)


def marked_places(cell: str, width: int) -> str | None:
    """Return the places of a vector's ones, from 0, as `marked` does."""
    items = vector_items(cell)
    if is_unknown(cell) or not items:
        return None
    if len(items) != width:
        raise ValueError(
            f"{cell[:60]!r} has {len(items)} places, and the other vectors of labels have {width}. Give a 0 or a 1 "
            "for every class"
        )
    return marked([str(place) for place in range(width)], items)
