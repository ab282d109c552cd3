"""Cut raw text into tokens with offsets: by spaCy's rules, but for those that a corpus's own tokens contradict."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Self

import regex

from compalign_ray.corpora.tokens.tokenising import CHARACTER, MAX_PIECE, blank_tokeniser

Bounds = list[tuple[int, int]]
"""Where each token starts and ends in its text."""
MAX_PARTS = 6
"""The most of spaCy's tokens that are joined into one word of the corpus."""
LEAST_EVIDENCE = 3
"""A rule about shapes needs this many examples."""
JOINED_SHARE = 0.25
"""Parts are joined if the corpus has them as one token this often. Its separate ones may have had spaces between."""
CUT_SHARE = 0.01
"""A mark is cut out of a token if the corpus has it inside one less often than this."""
_PIECE = re.compile(r"\S+")
_ATOM = regex.compile(r"[\p{L}\p{N}\p{M}\p{Cf}]+|\X")
_ADDRESS = re.compile(r"://|^www\.|.@")


@dataclass(frozen=True)
class Cutter:
    """Each rule is some parts, or their shapes, with spaces between. Without any, this is spaCy's tokeniser."""

    tokeniser: str
    whole_words: frozenset[str] = field(default_factory=frozenset)
    """What the corpus has as one token, such as `e - mail`."""
    whole_shapes: frozenset[str] = field(default_factory=frozenset)
    """The shapes that it has as one token, such as `# a` for a hashtag."""
    cut_marks: frozenset[str] = field(default_factory=frozenset)
    """The marks that it has as tokens of their own, with their neighbours, such as `0 . 0` for a decimal point."""

    @classmethod
    def learn(cls, sentences: Sequence[Sequence[str]], tokeniser: str) -> Self:
        """Compare how often the corpus has some parts as one token with how often it has them side by side."""
        counts = Counter(word for sentence in sentences for word in sentence if not any(map(str.isspace, word)))
        words: Counter[str] = Counter()
        shapes: Counter[str] = Counter()
        marks: Counter[str] = Counter()
        for word, count in counts.items():
            if 1 < len(parts := _by_rules(word, tokeniser)) <= MAX_PARTS:
                words[_rule(parts)] += count
                shapes[_rule(map(_shape, parts))] += 1  # once, or a few clitics would speak for every quoted word
            for _, rule in _inner_marks(word):
                marks[rule] += count
        shaped = [list(map(_shape, sentence)) for sentence in sentences]
        shapes = Counter({rule: count for rule, count in shapes.items() if count >= LEAST_EVIDENCE})
        alone = Counter(rule for sentence in shaped for rule in _lone_marks(sentence))
        cut = [rule for rule, count in alone.items() if count >= LEAST_EVIDENCE and marks[rule] < CUT_SHARE * count]
        return cls(tokeniser, _mostly_whole(words, sentences), _mostly_whole(shapes, shaped), frozenset(cut))

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["tokeniser"], **{name: frozenset(rules) for name, rules in stored["rules"].items()})

    def stored(self) -> dict[str, Any]:
        rules = {name: sorted(rules) for name, rules in vars(self).items() if name != "tokeniser"}
        return {"tokeniser": self.tokeniser, "rules": rules}

    def bounds(self, text: str) -> Bounds:
        """Return each token's place. Together they cover all of the text but its white space.

        Example:
            >>> Cutter("en").bounds("Hi,  you")
            [(0, 2), (2, 3), (5, 8)]
        """
        pieces = _PIECE.finditer(text)
        return [(at.start() + start, at.start() + end) for at in pieces for start, end in self._piece_bounds(at[0])]

    def _piece_bounds(self, piece: str) -> Iterable[tuple[int, int]]:
        parts = _by_rules(piece, self.tokeniser)
        starts = [0, *accumulate(map(len, parts))]
        edges = set(starts)
        for start, part in zip(starts, parts, strict=False):
            for mark, rule in _inner_marks(part):
                if rule in self.cut_marks and not _ADDRESS.search(part):
                    edges |= {start + mark[0], start + mark[1]}
        shapes = list(map(_shape, parts))
        taken = 0
        for first in range(len(parts) - 1):
            for stop in range(min(first + MAX_PARTS, len(parts)), first + 1, -1):
                # Words take the longest match and do not overlap. Shapes may, so that a-b-c is one token like a-b.
                is_word = first >= taken and _rule(parts[first:stop]) in self.whole_words
                if is_word or _rule(shapes[first:stop]) in self.whole_shapes:
                    edges -= set(range(starts[first] + 1, starts[stop]))
                    taken = stop if is_word else taken
                    break
        return pairwise(sorted(edges))


@lru_cache(maxsize=100_000)
def _by_rules(piece: str, tokeniser: str) -> tuple[str, ...]:
    """Cut what stands between spaces. spaCy reads its composed form, and no accent or emoji is cut in two."""
    if len(piece) > MAX_PIECE and not CHARACTER.search(piece):
        return (piece,)
    graphemes = regex.findall(r"\X", piece)
    composed = [unicodedata.normalize("NFC", grapheme) for grapheme in graphemes]
    cuts = set(accumulate(map(len, _spacy_tokens("".join(composed), tokeniser))))
    ends = zip(accumulate(map(len, graphemes)), accumulate(map(len, composed)), strict=True)
    edges = sorted({0, len(piece), *(end for end, composed_end in ends if composed_end in cuts)})
    return tuple(piece[start:end] for start, end in pairwise(edges))


def _spacy_tokens(piece: str, tokeniser: str) -> Iterator[str]:
    """Unless the language has a segmenter, a script without spaces is cut into characters."""
    from spacy.tokenizer import Tokenizer

    tokenizer = blank_tokeniser(tokeniser)
    if not isinstance(tokenizer, Tokenizer):
        yield from (token.text for token in tokenizer(piece))
        return
    for part in CHARACTER.split(piece):
        yield from [part] if len(part) > MAX_PIECE else (token.text for token in tokenizer(part))


def _rule(parts: Iterable[str]) -> str:
    return unicodedata.normalize("NFC", " ".join(parts)).lower().replace("’", "'")


@lru_cache(maxsize=100_000)
def _shape(token: str) -> str:
    """Return 0 for a number and a for a word. A mark, a clitic such as 's, or a Chinese character stands for itself."""
    if token.isdecimal():
        return "0"
    return "a" if unicodedata.normalize("NFC", token).isalnum() and not CHARACTER.search(token) else token


def _inner_marks(token: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the place of each mark in a token that has more, and its rule, in which an edge of the token is empty."""
    atoms = [] if token.isalnum() or len(token) > MAX_PIECE else list(_ATOM.finditer(token))
    shapes = ["", *(_shape(atom[0]) for atom in atoms), ""]
    for number, atom in enumerate(atoms if len(atoms) > 1 else ()):
        if not atom[0][0].isalnum():
            yield atom.span(), _rule(shapes[number : number + 3])


def _lone_marks(shapes: list[str]) -> Iterator[str]:
    """Yield the rules of `_inner_marks` for which a sentence has a mark as a token of its own."""
    for before, mark, after in zip(["", *shapes], shapes, [*shapes[1:], ""], strict=False):
        if len(mark) == 1 and not mark.isalnum():
            yield from {_rule([before, mark, after]), _rule(["", mark, after]), _rule([before, mark, ""])}


def _mostly_whole(whole: Counter[str], sentences: Sequence[Sequence[str]]) -> frozenset[str]:
    """Return the rules whose parts are one token often enough, given how often they are."""
    firsts = {rule.partition(" ")[0] for rule in whole}
    apart: Counter[str] = Counter()
    for sentence in sentences:
        parts = _rule(sentence).split(" ")
        for first in (first for first, part in enumerate(parts) if part in firsts):
            runs = (" ".join(parts[first:stop]) for stop in range(first + 2, min(first + MAX_PARTS, len(parts)) + 1))
            apart.update(run for run in runs if run in whole)
    return frozenset(rule for rule, count in whole.items() if count >= JOINED_SHARE * (count + apart[rule]))
