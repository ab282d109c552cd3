"""Relations between sentences such as "no ( not mammals ) swim". Each dev or test pair has a sentence unseen in train.

Nouns divide all things into kinds, and so do verbs. A world says which combinations of a noun's kind and a verb's
kind have a member. No kind is empty, so the words' own relations hold in every world.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from compalign_ray.logic.relations import Relation, of_cases

NOUNS = {"dogs": {0}, "mammals": {0, 1}, "turtles": {2}, "animals": {0, 1, 2, 3}}
VERBS = {"swim": {0}, "walk": {1}, "move": {0, 1, 2}}
KINDS = 5, 4
_COMBINATIONS = frozenset(product(*map(range, KINDS)))
_QUANTIFIERS = {"some": (True, True), "no": (False, True), "all": (False, False), "notall": (True, False)}
"""Each says that there is, or is not, a thing of the noun that does, or does not do, the verb."""
HELD_OUT = 0.1
"""The share of the sentences that only dev has, and again that only test has."""


@dataclass(frozen=True)
class _Sentence:
    text: str
    exists: bool
    combinations: frozenset[tuple[int, ...]]
    """It says that one of these has a member or, without `exists`, that none has."""


def _sentences() -> Iterator[_Sentence]:
    nouns, verbs = (
        {**words, **{f"( not {word} )": set(range(count)) - kinds for word, kinds in words.items()}}
        for words, count in zip((NOUNS, VERBS), KINDS, strict=True)
    )
    for (quantifier, (exists, does)), noun, verb in product(_QUANTIFIERS.items(), nouns, verbs):
        about = frozenset(c for c in _COMBINATIONS if c[0] in nouns[noun] and (c[1] in verbs[verb]) == does)
        yield _Sentence(f"( ( {quantifier} {noun} ) {verb} )", exists, about)


def _possible(*claims: tuple[_Sentence, bool]) -> bool:
    """If any world gives the sentences these truth values, the fullest one that they allow does."""
    world = _COMBINATIONS.difference(*(s.combinations for s, true in claims if s.exists != true))
    whole = all(len({combination[side] for combination in world}) == count for side, count in enumerate(KINDS))
    return whole and all(world & s.combinations for s, true in claims if s.exists == true)


def generate(rng: np.random.Generator) -> Iterator[dict[str, object]]:
    sentences = list(_sentences())
    splits = rng.choice(["train", "dev", "test"], len(sentences), p=[1 - 2 * HELD_OUT, HELD_OUT, HELD_OUT]).tolist()
    for (x, first), (y, second) in product(zip(sentences, splits, strict=True), repeat=2):
        relation = of_cases((a, b) for a, b in product((True, False), repeat=2) if _possible((x, a), (y, b)))
        # Most pairs are independent, so only a part of those is kept.
        if {first, second} != {"dev", "test"} and (relation != Relation.INDEPENDENCE or rng.random() < 0.1):
            split = second if first == "train" else first
            yield {"split": split, "text": x.text, "text2": y.text, "label": relation.value}
