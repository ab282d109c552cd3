"""Find the row of sums that ends many a spreadsheet."""

import math
import re

from compalign_ray.corpora.tables.labels import NUMBER

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def total_position(rows: list[list[str]]) -> int | None:
    """Return the column in which only the last row says Total, if that row also has the sum of some column."""
    *above, last = rows

    def is_sum(position: int) -> bool:
        numbers = [float(row[position]) for row in above if NUMBER.fullmatch(row[position])]
        total = last[position]
        return (
            len(numbers) > 1
            and bool(NUMBER.fullmatch(total))
            and math.isclose(sum(numbers), float(total), rel_tol=1e-3)
        )

    for position, cell in enumerate(last):
        if _TOTAL.fullmatch(cell) and all(row[position] != cell for row in above):
            return position if any(map(is_sum, range(len(last)))) else None
    return None
