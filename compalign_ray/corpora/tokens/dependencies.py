"""spaCy's dependency parse of texts that are already tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tokens.pipelines import on_tokens
from compalign_ray.models.trees.forest import NONE, WORD_CLASSES
from compalign_ray.progress import Reporter

_CLASSES = {
    tag: WORD_CLASSES.index(name)
    for name, tags in {
        "noun": "NOUN PROPN PRON",
        "verb": "VERB AUX",
        "adjective": "ADJ",
        "adverb": "ADV PART",
        "preposition": "ADP",
        "determiner": "DET NUM",
        "conjunction": "CCONJ SCONJ",
    }.items()
    for tag in tags.split()
}


@dataclass(frozen=True)
class Dependencies:
    heads: np.ndarray
    """(tokens,) within each text, or NONE. The root of each later sentence depends on that of the first."""
    classes: np.ndarray
    """(tokens,) places in WORD_CLASSES."""


def word_class(upos: str) -> int:
    return _CLASSES.get(upos, 0)


def _heads_and_classes(doc: Any) -> list[int]:
    root = next(token.i for token in doc if token.head.i == token.i)
    heads = [token.head.i if token.head.i != token.i else root for token in doc]
    heads[root] = NONE
    return [value for head, token in zip(heads, doc, strict=True) for value in (head, word_class(token.pos_))]


def parse(sentences: list[list[str]], language: str, reporter: Reporter, *, keep: bool) -> Dependencies:
    """With `keep`, the result is cached."""
    values = on_tokens(_heads_and_classes, "parser", sentences, pa.int32(), language, reporter, keep=keep).to_numpy()
    return Dependencies(values[0::2], values[1::2])
