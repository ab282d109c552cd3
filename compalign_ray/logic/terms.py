"""Relations between bare terms. Dev and test hold unseen pairs whose relation follows from the seen ones."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from compalign_ray.logic.relations import Relation, between, join

TERMS, THINGS = 80, 7
"""Each term is a random set of the things, as in Bowman et al. (2015)."""
_CONVERSES = {Relation.FORWARD: Relation.REVERSE, Relation.REVERSE: Relation.FORWARD}


def derivable(relations: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(terms, terms): the pairs whose relation follows from those `seen`, by converses and by joins."""
    known = {relation: seen & (relations == relation) for relation in Relation}
    known = {relation: known[relation] | known[_CONVERSES.get(relation, relation)].T for relation in Relation}
    known[Relation.EQUIVALENCE] |= np.eye(len(seen), dtype=bool)
    before = np.zeros_like(seen)
    while ((now := np.any(list(known.values()), axis=0)) != before).any():
        before = now
        for first, second in product(Relation, repeat=2):
            if len(joined := join(first, second)) == 1:
                known[next(iter(joined))] |= known[first] @ known[second]
    return now


def draw_sets(rng: np.random.Generator) -> list[int]:
    return rng.integers(1, 2**THINGS - 1, TERMS).tolist()


def generate(rng: np.random.Generator) -> Iterator[dict[str, object]]:
    sets = draw_sets(rng)
    relations = np.array([[between(x, y, 2**THINGS - 1) for y in sets] for x in sets])
    seen = rng.random(relations.shape) < 0.5
    for x, y in np.argwhere(derivable(relations, seen)):
        split = "train" if seen[x, y] else "dev" if rng.random() < 0.25 else "test"
        yield {"split": split, "text": f"p{x}", "text2": f"p{y}", "label": relations[x, y].value}
