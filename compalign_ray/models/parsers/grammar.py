"""A binary PCFG over tags, read off a treebank."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from compalign_ray.models.parsers.syntax import Syntax, chains_of
from compalign_ray.models.trees.forest import NONE

GLUE, GLUE_LOG_P = 0, -30.0
"""The symbol that is any word, and any phrase followed by more of itself, so that every sentence has a tree."""
COMMON_PAIR = 20
"""Pairs of categories that stand together less often than this all have the number 0."""


class _Symbol(NamedTuple):
    kind: str
    """A `word`, a `phrase`, or the `rest` of a phrase of three children or more."""
    chain: tuple[int, ...]
    mark: object
    """A word's tag; a phrase's parent or, in a treebank of one category, its first tag; what comes before a rest."""

    def category(self, marked: bool) -> object:
        return (self.kind == "rest", self.chain[:1], self.mark if marked or not self.chain else None)


@dataclass(frozen=True)
class Grammar:
    rules: np.ndarray
    """(rules, 3): parent, left and right, in the order of left."""
    log_p: np.ndarray
    """(rules,)"""
    pairs: np.ndarray
    """(rules,) a number for the two children's categories."""
    root_log_p: np.ndarray
    """(symbols,), as are the rest."""
    tags: np.ndarray
    """Of the word that the symbol stands for, or NONE."""
    chains: np.ndarray

    @classmethod
    def read_off(cls, lengths: np.ndarray, syntax: Syntax, chains: Sequence[Sequence[int]]) -> Self:
        counter, spans = _RuleCounter(len(chains) <= 2), defaultdict[int, dict[tuple[int, int], tuple[int, ...]]](dict)
        for (sentence, start, end), chain in chains_of(syntax.brackets).items():
            spans[sentence][start, end] = chain
        sentences = np.split(syntax.tags, np.cumsum(lengths)[:-1])
        roots = Counter(counter.count(tags.tolist(), spans[number]) for number, tags in enumerate(sentences))
        glue, parents, pairs = _Symbol("glue", (), None), Counter[_Symbol](), Counter[object]()
        symbols = list(dict.fromkeys([glue, *roots, *(symbol for rule in counter.rules for symbol in rule)]))

        def pair(rule: tuple[_Symbol, ...]) -> object:
            return tuple(child.category(counter.unlabelled) for child in rule[1:])

        for rule, count in counter.rules.items():
            parents[rule[0]] += count
            pairs[pair(rule)] += count
        log_p = {rule: math.log(count / parents[rule[0]]) for rule, count in counter.rules.items()}
        log_p |= {(glue, symbol, glue): GLUE_LOG_P for symbol in symbols if symbol.kind != "rest"}
        numbers = {symbol: number for number, symbol in enumerate(symbols)}
        common = {key: n for n, key in enumerate((key for key in pairs if pairs[key] >= COMMON_PAIR), start=1)}
        rules, chain_numbers = sorted(log_p, key=lambda rule: numbers[rule[1]]), [*map(tuple, chains)]
        root_log_p = [math.log(roots[s] / len(lengths)) if s in roots else -math.inf for s in symbols[1:]]
        return cls(
            rules=np.array([[numbers[symbol] for symbol in rule] for rule in rules], np.int32),
            log_p=np.array([log_p[rule] for rule in rules], np.float32),
            pairs=np.array([common.get(pair(rule), 0) for rule in rules], np.int32),
            root_log_p=np.array([GLUE_LOG_P, *root_log_p], np.float32),
            tags=np.array([s.mark if s.kind == "word" else NONE for s in symbols], np.int32),
            chains=np.array([0 if s.kind == "rest" else chain_numbers.index(s.chain) for s in symbols], np.int32),
        )


class _RuleCounter:
    def __init__(self, unlabelled: bool) -> None:
        self.unlabelled, self.rules = unlabelled, Counter[tuple[_Symbol, ...]]()

    def count(self, tags: list[int], spans: dict[tuple[int, int], tuple[int, ...]]) -> _Symbol:
        """The rules of one tree. Returns the symbol of its root."""
        ends = defaultdict(list)
        for start, end in spans:
            ends[start].append(end)

        def visit(start: int, end: int, parent: tuple[int, ...]) -> _Symbol:
            chain, children, place = spans.get((start, end), ()), [], start
            if end - start == 1:
                return _Symbol("word", chain, tags[start])
            while place < end:
                stop = max(
                    (each for each in ends[place] if (place, each) != (start, end) and each <= end), default=place + 1
                )
                children.append(visit(place, stop, chain[-1:]))
                place = stop
            symbol = above = _Symbol("phrase", chain, tags[start] if self.unlabelled else parent)
            for child in children[:-2]:
                rest = _Symbol("rest", chain[-1:], child.category(marked=False))
                self.rules[above, child, rest] += 1
                above = rest
            self.rules[above, *children[-2:]] += 1
            return symbol

        return visit(0, len(tags), ())
