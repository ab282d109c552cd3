"""Trees in the style of the Penn Treebank, `(S (NP (DT the) (NN dog)) (VP (VBD ran)))`, on one line or many."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from compalign_ray.corpora.readers.brackets import PIECE, escaped, unescaped
from compalign_ray.corpora.readers.conllu import downwards
from compalign_ray.errors import InputError
from compalign_ray.models.trees.forest import NONE

Bracket = tuple[int, int, str]
"""Start, end and category."""
_WRAPPERS, _TRACE = ("", "ROOT", "TOP"), "-NONE-"
_FUNCTION = re.compile(r"(?<=\w)[-=|].*")
_PHRASES = {"NP": "NOUN PROPN PRON NUM", "VP": "VERB AUX", "ADJP": "ADJ", "ADVP": "ADV"}


@dataclass
class Bracketed:
    line: int = 0
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    brackets: list[Bracket] = field(default_factory=list)
    """In the order in which they open."""

    def __str__(self) -> str:
        pieces = [f"({escaped(tag)} {escaped(word)})" for tag, word in zip(self.tags, self.words, strict=True)]
        for start, end, category in reversed(self.brackets):
            pieces[start] = f"({category} {pieces[start]}"
            pieces[end - 1] += ")"
        return f"(ROOT {' '.join(pieces)})"


@dataclass
class _Open:
    start: int
    place: int
    """In `brackets`."""
    label: str = ""
    children: int = 0
    word: str | None = None


def trees(lines: Iterable[tuple[int, str]], place: str) -> Iterator[Bracketed]:
    """Without traces, function tags such as -SBJ, or an outer bracket that is bare, ROOT or TOP."""
    tree, stack = Bracketed(), list[_Open]()
    for number, piece in ((number, piece) for number, line in lines for piece in PIECE.findall(line)):
        if (piece != "(" and not stack) or (piece != ")" and stack and stack[-1].word):
            advice = "Write trees as in (NP (DT the) (NN dog)), with each word alone beside its tag."
            raise InputError(f"{place}, line {number}: {piece[:40]!r} is out of place. {advice}")
        if piece == "(":
            tree.line = tree.line or number
            stack.append(_Open(len(tree.words), len(tree.brackets)))
        elif piece == ")":
            _close(stack.pop(), tree, stack, f"{place}, line {number}")
            if not stack:
                yield from [tree] * bool(tree.words)
                tree = Bracketed()
        elif stack[-1].children:
            raise InputError(f"{place}, line {number}: {piece[:40]!r} has no tag. Write it as in (NN dog).")
        elif stack[-1].label:
            stack[-1].word = piece
        else:
            stack[-1].label = piece
    if stack:
        raise InputError(
            f"{place}, line {tree.line}: a bracket of the tree that starts here is never closed. Close it."
        )


def _close(node: _Open, tree: Bracketed, stack: list[_Open], place: str) -> None:
    if not (node.word or node.children) or (stack and not node.label):
        fault = "holds no word" if node.label else "has no label, or an earlier tree is not closed"
        raise InputError(f"{place}: a bracket {fault}. Write trees as in (NP (DT the) (NN dog)).")
    if stack:
        stack[-1].children += 1
    if node.word and node.label != _TRACE:
        tree.words.append(unescaped(node.word))
        tree.tags.append(node.label)
    elif len(tree.words) > node.start and (stack or node.label not in _WRAPPERS):
        tree.brackets.insert(node.place, (node.start, len(tree.words), _FUNCTION.sub("", node.label)))


def projected(heads: Sequence[int], tags: Sequence[str]) -> list[Bracket]:
    """A phrase for each word that has dependents, if they leave no gap. `tags` are UPOS, and name the phrases."""
    firsts, lasts, sizes = list(range(len(heads))), list(range(len(heads))), [1] * len(heads)
    for word in reversed(downwards(heads)):
        if (head := heads[word]) != NONE:
            firsts[head], lasts[head] = min(firsts[head], firsts[word]), max(lasts[head], lasts[word])
            sizes[head] += sizes[word]
    phrases = [
        (first, last + 1, next((name for name, tags in _PHRASES.items() if tag in tags.split()), "X"))
        for first, last, size, tag in zip(firsts, lasts, sizes, tags, strict=True)
        if 1 < size == last - first + 1
    ]
    return sorted(phrases, key=lambda phrase: (phrase[0], -phrase[1]))
