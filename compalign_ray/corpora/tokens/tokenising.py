"""spaCy turns texts into tokens, as `preprocess` says."""

import importlib.metadata
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from compalign_ray.arrays import ranges
from compalign_ray.corpora.languages import ANY, ANY_SPACED, SPACELESS
from compalign_ray.corpora.tokens.pipelines import content_key, in_jobs, pipeline
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached
from compalign_ray.progress import Reporter

REVISION = 1
"""Raise it when the same text would give other tokens."""
MAX_PIECE = 200
"""Characters without a space. spaCy's rules take quadratic time, so a longer run is kept as one token."""
MAX_TAGGED = 1_000_000
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]{0,200}>")
CHARACTER = regex.compile(rf"((?={SPACELESS})\X)")
"""One character of a script without spaces, with its marks."""
_DROPPED = {"PUNCT", "SYM", "X", "SPACE"}


@cache
def blank_tokeniser(language: str) -> Any:
    import spacy

    try:
        return spacy.blank(ANY_SPACED if language == ANY else language).tokenizer
    except ImportError as error:
        raise InputError(
            f"task.language: spaCy cannot tokenise {language!r}. Give a code such as en or de, or xx for any "
            f"language that uses spaces. spaCy says: {error}"
        ) from None


def _plain(texts: list[str], language: str) -> list[list[str]]:
    tokenizer = blank_tokeniser(language)
    return [[token.text for token in tokenizer(text) if not token.is_space] for text in texts]


def _pieces(pieces: list[str], language: str) -> list[list[str]]:
    tokenizer = blank_tokeniser(language)

    def by_rules(piece: str) -> list[str]:
        return [piece] if len(piece) > MAX_PIECE else [token.text for token in tokenizer(piece)]

    def by_characters(piece: str) -> list[str]:
        """The split gives the characters at its odd places, and what stands between them at the even ones."""
        parts = enumerate(CHARACTER.split(piece))
        return [token for place, part in parts if part for token in ([part] if place % 2 else by_rules(part))]

    return list(map(by_characters if language == ANY else by_rules, pieces))


def _tagged(texts: list[str], language: str, attribute: str) -> list[list[str]]:
    """Zhu, §5.1.1 and §5.1.3."""
    if max(map(len, texts)) > MAX_TAGGED:
        raise InputError(f"A text has more than {MAX_TAGGED:,} characters, too many to tag. Use `preprocess: plain`.")
    docs = pipeline(language, "tagger").pipe(
        (" ".join(_MARKUP.sub(" ", text).split()) for text in texts), batch_size=32
    )
    return [
        [getattr(token, attribute).lower() for token in doc if not (token.is_punct or token.pos_ in _DROPPED)]
        for doc in docs
    ]


def _in_jobs(
    work: Callable[..., list[list[str]]], texts: pa.Array, name: str, reporter: Reporter, **options: str
) -> pa.Array:
    return in_jobs(partial(work, **options), texts, pa.large_string(), name, reporter)


def _lists(values: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets, values)


def as_tokens(words: pa.Array | list[list[str]]) -> pa.Array:
    """Lists of words, in the form that `tokenise` returns."""
    lists = pa.array(words, pa.large_list(pa.large_string()))
    return _lists(lists.flatten().dictionary_encode(), lists.offsets.to_numpy())


def tokenise(texts: pa.Array, preprocess: str, language: str, reporter: Reporter, name: str = "Tokenising") -> pa.Array:
    """For each text, its tokens, dictionary-encoded in the order in which words first occur."""
    from spacy.tokenizer import Tokenizer

    if preprocess != "plain":
        pipeline(language, "tagger")
        attribute = "lemma_" if preprocess == "lemma" else "text"
        tokens = _in_jobs(_tagged, texts, name, reporter, language=language, attribute=attribute)
    elif not isinstance(blank_tokeniser(language), Tokenizer):
        tokens = _in_jobs(_plain, texts, name, reporter, language=language)
    else:
        return _by_distinct_piece(texts, language, reporter, name)
    return as_tokens(tokens)


def _by_distinct_piece(texts: pa.Array, language: str, reporter: Reporter, name: str) -> pa.Array:
    """spaCy's rules act on what stands between spaces, so each distinct piece is tokenised once."""
    split = pc.utf8_split_whitespace(texts)
    pieces = split.flatten().dictionary_encode()
    tokens = _in_jobs(_pieces, pieces.dictionary, name, reporter, language=language)
    words, bounds, index = (
        tokens.flatten().dictionary_encode(),
        tokens.offsets.to_numpy(),
        pieces.indices.to_numpy(),
    )
    lengths = np.diff(bounds)[index]
    ids = words.indices.to_numpy()[ranges(bounds[index], lengths)]
    offsets = np.concatenate([[0], np.cumsum(lengths)])[split.offsets.to_numpy()]
    return _lists(pa.DictionaryArray.from_arrays(ids, words.dictionary), offsets)


def split_sentences(words: list[str], longest: int) -> list[list[str]]:
    """By spaCy's rule of closing punctuation. A longer sentence is cut into pieces."""
    from spacy.pipeline import Sentencizer
    from spacy.tokens import Doc

    spans = Sentencizer()(Doc(blank_tokeniser("xx").vocab, [word or "_" for word in words])).sents if words else ()
    return [words[at : min(at + longest, span.end)] for span in spans for at in range(span.start, span.end, longest)]


def tokenise_cached(texts: pa.Array, preprocess: str, language: str, reporter: Reporter, name: str) -> pa.Array:
    versions = [importlib.metadata.version("spacy"), REVISION]
    if preprocess != "plain":
        versions.append(pipeline(language, "tagger").meta["version"])
    key = (content_key(texts), preprocess, language, versions)
    table = cached("tokens", key, lambda: pa.table({"tokens": tokenise(texts, preprocess, language, reporter, name)}))
    return table["tokens"].combine_chunks()
