"""The seven relations between two sets, neither of which is empty or everything. A set is an integer's bits."""

from collections.abc import Iterable
from enum import Enum
from functools import cache
from itertools import product


class Relation(Enum):
    EQUIVALENCE = "equivalence"
    FORWARD = "forward entailment"
    REVERSE = "reverse entailment"
    NEGATION = "negation"
    ALTERNATION = "alternation"
    COVER = "cover"
    INDEPENDENCE = "independence"


def of_cases(cases: Iterable[tuple[bool, bool]]) -> Relation:
    """The relation of x to y, from every pair of truth values that the two can have together."""
    possible = set(cases)
    both, only_x, only_y, neither = (case in possible for case in product((True, False), repeat=2))
    if not only_x:
        return Relation.FORWARD if only_y else Relation.EQUIVALENCE
    if not only_y:
        return Relation.REVERSE
    if not both:
        return Relation.ALTERNATION if neither else Relation.NEGATION
    return Relation.INDEPENDENCE if neither else Relation.COVER


def between(x: int, y: int, everything: int) -> Relation:
    regions = (x & y, x & ~y, ~x & y, everything & ~(x | y))
    return of_cases((a, b) for (a, b), region in zip(product((True, False), repeat=2), regions, strict=True) if region)


@cache
def _joins() -> dict[tuple[Relation, Relation], frozenset[Relation]]:
    """Three sets cut a universe into eight regions, and all that matters is which of them are empty."""
    table = {(first, second): set[Relation]() for first in Relation for second in Relation}
    for universe in range(2**8):
        x, y, z = sets = [universe & regions for regions in (0b11110000, 0b11001100, 0b10101010)]
        if not {0, universe} & set(sets):
            table[between(x, y, universe), between(y, z, universe)].add(between(x, z, universe))
    return {key: frozenset(relations) for key, relations in table.items()}


def join(first: Relation, second: Relation) -> frozenset[Relation]:
    """The relations that x can have to z, if it has `first` to y and y has `second` to z."""
    return _joins()[first, second]
