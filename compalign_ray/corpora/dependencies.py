"""spaCy's dependency parse of texts that are already tokens."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.pipelines import content_key, in_jobs, pipeline
from compalign_ray.inputs.cache import cached
from compalign_ray.models.trees.forest import NONE, WORD_CLASSES
from compalign_ray.progress import Reporter

_REVISION = 1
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


def _parse(texts: list[str], language: str) -> list[list[int]]:
    """For each token, its head and its class."""
    from spacy.tokens import Doc

    parser, parsed = pipeline(language, "parser"), []
    docs = (Doc(parser.vocab, [word or "_" for word in json.loads(text)]) for text in texts)
    for doc in parser.pipe(docs, batch_size=64):
        root = next(token.i for token in doc if token.head.i == token.i)
        heads = [token.head.i if token.head.i != token.i else root for token in doc]
        heads[root] = NONE
        parsed.append([value for head, t in zip(heads, doc, strict=True) for value in (head, _CLASSES.get(t.pos_, 0))])
    return parsed


def parse(sentences: list[list[str]], language: str, reporter: Reporter, *, keep: bool) -> Dependencies:
    """With `keep`, the result is cached."""
    texts = pa.array(map(json.dumps, sentences), pa.large_string())

    def make() -> pa.Table:
        distinct = texts.dictionary_encode()
        parsed = in_jobs(partial(_parse, language=language), distinct.dictionary, pa.int32(), "Parsing", reporter)
        return pa.table({"values": parsed.take(distinct.indices).flatten()})

    key = (content_key(texts) if keep else None, language, pipeline(language, "parser").meta["version"], _REVISION)
    values = cached("parses", key, make)["values"].to_numpy()
    return Dependencies(values[0::2], values[1::2])
