"""Turn a new text into the tokens and sentences that a tagger's corpus would have made of it."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np

from compalign_ray.corpora.tokens.cutting import Bounds, Cutter
from compalign_ray.corpora.tokens.tokenising import split_sentences
from compalign_ray.errors import InputError, suggest

MAX_WORDS = 300
"""A longer run of tokens without a sentence's end is tagged in pieces, unless the corpus's examples are that long."""
_SAMPLED_EXAMPLES = 500
_SINGLE_SHARE = 0.9
"""A corpus is one of sentences if this share of its examples are one sentence each."""
_PLAIN_MARKS = {"’": "'", "‘": "'", "“": '"', "”": '"'}
_PENN_TOKENS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-", '"': "''"}
_NUMBERED = re.compile(r"(.+)#([1-9]\d{0,8})")


@dataclass(frozen=True)
class Passage:
    """A text as a tagger reads it."""

    text: str
    bounds: Bounds
    words: list[str]
    """Its tokens, as the corpus spells them."""
    lengths: list[int]
    """The number of tokens in each part that the model reads by itself."""
    predicate: int | None = None
    """The position of the token whose roles are wanted."""

    @classmethod
    def of_tokens(cls, tokens: Sequence[str], predicate: int | None = None) -> Self:
        """Take a sentence that is cut already. Its text is the tokens with a space between."""
        ends = accumulate(len(token) + 1 for token in tokens)
        bounds = [(end - 1 - len(token), end - 1) for token, end in zip(tokens, ends, strict=True)]
        return cls(" ".join(tokens), bounds, list(tokens), [len(tokens)] if tokens else [], predicate)

    @property
    def tokens(self) -> list[str]:
        """Its tokens, as the text spells them."""
        return [self.text[start:end] for start, end in self.bounds]

    def with_predicate(self, name: str) -> Self:
        """Find the predicate by its word, or by `word#2` for the second such word. Its case need not match."""
        name = name.strip()
        if not self.words:
            return self
        if not name:
            raise InputError("This model finds the roles of one predicate, and none is named. Give its word.")
        numbered = None if self._places(name) else _NUMBERED.fullmatch(name)
        word, number = (numbered[1], int(numbered[2])) if numbered else (name, 1)
        places = self._places(word)
        if not places:
            advice = suggest(word, self.tokens[:50])
            raise InputError(f"The predicate {word[:40]!r} is no token of {self.text[:60]!r}. {advice}")
        if number > len(places) or (len(places) > 1 and not numbered):
            choices = " or ".join(f"{word}#{number}" for number in sorted({1, len(places)}))
            raise InputError(f"{word!r} stands {len(places)} times in {self.text[:60]!r}. Name one, as in {choices}.")
        return replace(self, predicate=places[number - 1])

    def name_of(self, position: int) -> str:
        """Return the name by which `with_predicate` finds a token."""
        word = self.tokens[position]
        places = self._places(word)
        return f"{word}#{places.index(position) + 1}" if len(places) > 1 else word

    def _places(self, word: str) -> list[int]:
        folded = [unicodedata.normalize("NFC", token).casefold() for token in (word, *self.tokens)]
        return [place for place, token in enumerate(folded[1:]) if token == folded[0]]


@dataclass(frozen=True)
class PassageReader:
    """What an export knows of how its corpus was cut and spelled."""

    cutter: Cutter
    together: int
    """Sentences are read together up to so many tokens. It is 0 for a corpus of single sentences."""
    marks: dict[str, str]
    """The plain mark that stands for each curly one that the corpus lacks."""
    escapes: dict[str, str]
    """The corpus's spelling of each bracket or quote that it writes as the Penn Treebank does."""

    @classmethod
    def learn(cls, examples: list[list[str]], tokeniser: str) -> Self:
        words = {word for example in examples for word in example}
        characters = set("".join(words))
        sample = examples[:: -(-len(examples) // _SAMPLED_EXAMPLES)]
        are_single = np.mean([len(split_sentences(example, len(example))) == 1 for example in sample]) >= _SINGLE_SHARE
        return cls(
            Cutter.learn(examples, tokeniser),
            0 if are_single else int(np.percentile([*map(len, examples)], 99)),
            {curly: plain for curly, plain in _PLAIN_MARKS.items() if curly not in characters},
            {token: escape for token, escape in _PENN_TOKENS.items() if escape in words and token not in words},
        )

    @classmethod
    def load(cls, data: bytes) -> Self:
        stored = json.loads(data)
        return cls(**stored | {"cutter": Cutter.load(stored["cutter"])})

    def dump(self) -> bytes:
        return json.dumps(vars(self) | {"cutter": self.cutter.stored()}, ensure_ascii=False).encode()

    def read(self, text: str) -> Passage:
        plain = text.translate(str.maketrans(self.marks))  # which moves no character
        bounds = self.cutter.bounds(plain)
        words = [plain[start:end] for start, end in bounds]
        lengths: list[int] = []
        for sentence in split_sentences(words, max(self.together, MAX_WORDS)):
            if lengths and lengths[-1] + len(sentence) <= self.together:
                lengths[-1] += len(sentence)
            else:
                lengths.append(len(sentence))
        opens = [not text[:start][-1:].strip(" \t\n([{") for start, _ in bounds] if self.escapes else []
        for number, is_opening in enumerate(opens):
            escape = self.escapes.get(words[number], words[number])
            words[number] = "``" if escape == "''" != words[number] and is_opening else escape
        return Passage(text, bounds, words, lengths)
