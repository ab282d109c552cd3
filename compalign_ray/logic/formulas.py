"""Relations between formulas of and, or and not. Train and dev are short, and test goes far beyond them."""

import random
from collections.abc import Iterator, Sequence

import numpy as np

from compalign_ray.logic.relations import between

VARIABLES = "abcdef"
IN_A_PAIR = 4
"""With more variables, nearly every pair would be independent."""
TRAIN = {1: 2000, 2: 8000, 3: 14_000, 4: 16_000}
"""Pairs by their length: the number of operators in the longer formula."""
HELD_OUT, LONGEST = 500, 12
_WORLDS = range(2 ** len(VARIABLES))
_EVERY_WORLD = 2 ** len(_WORLDS) - 1
_TRUE_IN = {name: sum(1 << world for world in _WORLDS if world >> bit & 1) for bit, name in enumerate(VARIABLES)}


def _formula(operators: int, variables: Sequence[str], rng: random.Random) -> tuple[str, int]:
    """Its text, whose brackets make a binary tree, and the set of worlds in which it is true."""
    if not operators:
        name = rng.choice(variables)
        return name, _TRUE_IN[name]
    operator = rng.choice(("not", "and", "or"))
    left_operators = operators - 1 if operator == "not" else rng.randrange(operators)
    text, worlds = _formula(left_operators, variables, rng)
    if operator == "not":
        return f"( not {text} )", _EVERY_WORLD & ~worlds
    other, others = _formula(operators - 1 - left_operators, variables, rng)
    return f"( {text} ( {operator} {other} ) )", worlds & others if operator == "and" else worlds | others


def _distinct_pairs(length: int, count: int, rng: random.Random) -> list[dict[str, object]]:
    labels: dict[tuple[str, str], str] = {}
    while len(labels) < count:
        variables, sizes = rng.sample(VARIABLES, IN_A_PAIR), rng.sample([length, rng.randint(0, length)], 2)
        (first, x), (second, y) = (_formula(size, variables, rng) for size in sizes)
        if not {x, y} & {0, _EVERY_WORLD}:
            labels[first, second] = between(x, y, _EVERY_WORLD).value
    return [{"text": a, "text2": b, "label": labels[a, b]} for a, b in rng.sample(list(labels), count)]


def generate(rng: np.random.Generator) -> Iterator[dict[str, object]]:
    draws, lengths = random.Random(int(rng.integers(2**31))), range(1, LONGEST + 1)
    for length in lengths:
        splits = ["test"] * HELD_OUT + (["dev"] * HELD_OUT + ["train"] * TRAIN[length] if length in TRAIN else [])
        slices = {f"slice length {each}": each == length for each in lengths}
        for split, pair in zip(splits, _distinct_pairs(length, len(splits), draws), strict=True):
            yield {"split": split, **pair, **slices}
