"""Trees written with brackets: `(3 (2 a) (3 film))` with labels, or `( a ( fine film ) )` without."""

import re
from dataclasses import dataclass

from compalign_ray.models.trees.forest import NONE

PIECE = re.compile(r"[()]|[^ \t\r\n()]+")  # U+00A0 stands inside some leaves
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "``": '"', "''": '"'}


@dataclass(frozen=True)
class Tree:
    """A binary tree, numbered as in a `Forest`."""

    words: list[str]
    parents: list[int]
    labels: list[str | None]

    @property
    def label(self) -> str | None:
        return self.labels[self.parents.index(NONE)]


def unescaped(leaf: str) -> str:
    return _ESCAPES.get(leaf) or leaf.replace("\\/", "/").replace("\\*", "*")


def escaped(word: str) -> str:
    return word.replace("(", "-LRB-").replace(")", "-RRB-").replace(" ", "\u00a0")


def parse_brackets(text: str, *, labelled: bool) -> Tree:
    """Three children or more are joined from the left, and of a chain of single ones the top label is kept.

    Raises ValueError with the fault.
    """
    pieces = PIECE.findall(text)
    is_label = [labelled and before == "(" for before in ["", *pieces]]
    words = [unescaped(p) for p, label in zip(pieces, is_label, strict=False) if not label and p not in "()"]
    parents, labels = [NONE] * len(words), list[str | None]([None] * len(words))
    # For each open bracket, its label and the node that holds all its children so far.
    open_labels: list[str | None] = [None]
    held, leaves = [NONE], iter(range(len(words)))
    for piece, label in zip(pieces, is_label, strict=False):
        if label:
            if piece in "()":
                raise ValueError("a bracket has no label")
            open_labels[-1] = piece
        elif piece == "(":
            open_labels.append(None)
            held.append(NONE)
        else:
            if piece != ")":
                node = next(leaves)
            elif len(held) == 1:
                raise ValueError("a closing bracket has no opening one")
            elif (node := held.pop()) == NONE:
                raise ValueError("a pair of brackets is empty")
            else:
                labels[node] = open_labels.pop()
            if held[-1] != NONE:
                if labelled and len(held) == 1:
                    raise ValueError("more than one tree stands here")
                parents[held[-1]] = parents[node] = node = len(parents)
                parents.append(NONE)
                labels.append(None)
            held[-1] = node
    if len(held) > 1:
        raise ValueError("a bracket is not closed")
    if not words:
        raise ValueError("there is no word")
    return Tree(words, parents, labels)
