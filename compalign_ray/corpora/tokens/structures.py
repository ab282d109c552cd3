"""Where trees come from: the data, a dependency parse, or a shape that knows no syntax."""

from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from compalign_ray.corpora.readers.brackets import Tree
from compalign_ray.corpora.readers.conllu import downwards
from compalign_ray.corpora.tokens.dependencies import Dependencies
from compalign_ray.models.roles import FIRST, SECOND
from compalign_ray.models.trees.forest import NONE, WORD_CLASSES, Forest
from compalign_ray.tasks.examples import Examples, Structure

_VERB = WORD_CLASSES.index("verb")


def _join(parents: list[int], left: int, right: int) -> int:
    parents[left] = parents[right] = len(parents)
    parents.append(NONE)
    return len(parents) - 1


def left_branching(length: int) -> list[int]:
    parents, node = [NONE] * length, 0
    for token in range(1, length):
        node = _join(parents, node, token)
    return parents


def balanced(length: int) -> list[int]:
    """Join neighbours two by two, again and again."""
    parents, row = [NONE] * length, list(range(length))
    while len(row) > 1:
        row = [_join(parents, *row[i : i + 2]) if i + 1 < len(row) else row[i] for i in range(0, len(row), 2)]
    return parents


def binarised(heads: Sequence[int], classes: Sequence[int]) -> list[int]:
    """Each word takes in its dependents, the nearest first: a verb those on its right first, any other the left."""
    dependents: list[list[int]] = [[] for _ in heads]
    for token, head in enumerate(heads):
        if head != NONE:
            dependents[head].append(token)
    parents, phrases = [NONE] * len(heads), list(range(len(heads)))
    for token in reversed(downwards(heads)):
        middle = bisect(dependents[token], token)
        left, right = dependents[token][:middle][::-1], dependents[token][middle:]
        for dependent in right + left if classes[token] == _VERB else left + right:
            phrases[token] = _join(parents, phrases[token], phrases[dependent])
    return parents


def binarised_all(parsed: Dependencies, lengths: np.ndarray) -> Iterable[list[int]]:
    heads, classes = (np.split(array, np.cumsum(lengths)[:-1]) for array in (parsed.heads, parsed.classes))
    return (
        binarised(sentence_heads.tolist(), kinds.tolist()) for sentence_heads, kinds in zip(heads, classes, strict=True)
    )


def _binary_forest(lengths: np.ndarray, parents: Iterable[list[int]]) -> Forest:
    return Forest.of(lengths, 2 * lengths - 1, np.fromiter(chain.from_iterable(parents), np.int32))


def given_forest(trees: Sequence[Tree], classes: Mapping[str | None, int]) -> Forest:
    """`classes` gives the class of each label of a node that has one."""
    forest = _binary_forest(np.array([len(tree.words) for tree in trees]), (tree.parents for tree in trees))
    labels = (classes.get(label, NONE) for tree in trees for label in tree.labels)
    return replace(forest, labels=np.fromiter(labels, np.int32))


def grow(structure: Structure, examples: Examples, given: Forest | None, parse: Callable[[], Dependencies]) -> Forest:
    """`given` must be there for that source. Any other source takes from it the labels of the phrases it shares."""
    lengths = examples.lengths.ravel()
    if structure.source == "given" and given:
        forest = given
    elif structure.branching:
        forest = Forest.of(lengths, lengths, parse().heads)
    elif structure.source == "dependency":
        forest = _binary_forest(lengths, binarised_all(parse(), lengths))
    else:
        shape = {"balanced": balanced, "left-branching": left_branching}[structure.source]
        forest = _binary_forest(lengths, map(cache(shape), lengths.tolist()))
    if given and given is not forest:
        forest = forest.labelled_like(given)
    if structure.categorised:
        forest = _categorised(forest, parse())
    return forest if examples.roles is None else forest.topped_at(np.isin(examples.roles, (FIRST, SECOND)))


def _categorised(forest: Forest, parsed: Dependencies) -> Forest:
    """A node's head word is that of its tokens on which most others depend."""
    weights = Forest.of(forest.lengths, forest.lengths, parsed.heads).sizes
    heads = forest.over_tokens(np.maximum, weights * len(WORD_CLASSES) + parsed.classes, 0) % len(WORD_CLASSES)
    return replace(forest, categories=(2 * heads + (forest.heights > 0)).astype(np.int32))
