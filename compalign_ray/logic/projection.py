"""What becomes of a relation between two words inside a context, and what a sequence of edits comes to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from compalign_ray.logic.relations import Relation, between, join, of_cases

Projection = Mapping[Relation, Relation]
"""From the relation of x to y, to the most that follows for context(x) and context(y)."""
_EVERYTHING = 0b1111
"""Four things are enough for two sets to have any of the relations."""
_SETS = range(1, _EVERYTHING)


def _projection(contexts: Callable[[int, int], Iterable[bool]]) -> Projection:
    """`contexts(x, s)` gives the truth of some contexts of one kind, which are about a set `s`, with x in them."""
    cases = {relation: set[tuple[bool, bool]]() for relation in Relation}
    for x, y, s in ((x, y, s) for x in _SETS for y in _SETS for s in range(_EVERYTHING + 1)):
        cases[between(x, y, _EVERYTHING)].update(zip(contexts(x, s), contexts(y, s), strict=True))
    return {relation: of_cases(possible) for relation, possible in cases.items()}


UPWARD = _projection(lambda x, s: (bool(x & s), x & s == s))
"""Any upward monotone context, such as "some s are x" and "all s are x"."""
DOWNWARD = _projection(lambda x, s: (not x & s, x & s == x))
"""Any downward monotone context, such as "no s is x", "all x are s" and "without x"."""
NOT = _projection(lambda x, _: (not x & thing for thing in (1, 2, 4, 8)))
AND = _projection(lambda x, s: (bool(x & s & thing) for thing in (1, 2, 4, 8)))
"""A conjunction, or an intersective modifier such as "blue x"."""


@dataclass(frozen=True)
class Edit:
    relation: Relation
    """Of what is taken out to what is put in."""
    contexts: Sequence[Projection] = ()
    """Those around the edit, the innermost first."""

    @property
    def projected(self) -> Relation:
        relation = self.relation
        for context in self.contexts:
            relation = context[relation]
        return relation


def infer(edits: Iterable[Edit]) -> frozenset[Relation]:
    """The relations that a premise can have to the hypothesis which the edits, in order, make of it."""
    possible = frozenset({Relation.EQUIVALENCE})
    for edit in edits:
        possible = frozenset().union(*(join(relation, edit.projected) for relation in possible))
    return possible
