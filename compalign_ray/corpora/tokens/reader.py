"""From texts to tokens, trees and `Examples`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.languages import tokeniser_of
from compalign_ray.corpora.readers.brackets import Tree
from compalign_ray.corpora.readers.semeval import segments
from compalign_ray.corpora.tokens import dependencies
from compalign_ray.corpora.tokens.limit import MAX_TOKENS, too_long
from compalign_ray.corpora.tokens.structures import given_forest, grow
from compalign_ray.corpora.tokens.tokenising import as_tokens, tokenise, tokenise_cached
from compalign_ray.errors import InputError
from compalign_ray.models.roles import BETWEEN, FIRST, OUTSIDE, SECOND
from compalign_ray.progress import Reporter
from compalign_ray.tasks.examples import Examples, Structure
from compalign_ray.tasks.tokens import BLANK, RESERVED_WORDS

Parse = Callable[[list[list[str]]], dependencies.Dependencies]
_SEGMENT_ROLES = np.array([OUTSIDE, FIRST, BETWEEN, SECOND, OUTSIDE], np.int8)


def spelled(words: Sequence[str], tokens: np.ndarray, lengths: np.ndarray) -> list[list[str]]:
    return [text.tolist() for text in np.split(np.array(words, object)[tokens], np.cumsum(lengths)[:-1])]


@dataclass(frozen=True)
class Reader:
    """Turns texts into `Examples`, in one way for a study's splits and for an exported model's new texts."""

    preprocess: str
    language: str
    entities: bool
    structures: Iterable[Structure]
    word_id: Callable[[str], int]
    reporter: Reporter
    keep: bool
    """Whether to cache tokens and parses."""
    parser: Parse | None = None
    """In place of spaCy's."""
    tokeniser: str | None = None
    """The tokeniser that a model was trained with, which need not be the one that this machine would choose."""

    def parse(self, sentences: list[list[str]]) -> dependencies.Dependencies:
        if self.parser:
            return self.parser(sentences)
        return dependencies.parse(sentences, self.language, self.reporter, keep=self.keep)

    def read(
        self,
        name: str,
        texts: pa.Array,
        labels: np.ndarray,
        trees: Sequence[Tree] | None = None,
        node_classes: Mapping[str | None, int] = {},
    ) -> tuple[Examples, Callable[[], list[list[str]]]]:
        """The examples, and a function that spells their tokens. Given `trees`, their leaves are the tokens."""
        if trees:
            tokens = as_tokens([tree.words for tree in trees])
        else:
            pieces = _segmented(texts) if self.entities else texts
            preprocess = "plain" if self.preprocess == "given" else self.preprocess
            split = tokenise_cached if self.keep else tokenise
            language = (self.tokeniser or tokeniser_of(self.language)) if preprocess == "plain" else self.language
            tokens = split(pieces, preprocess, language, self.reporter, f"Tokenising {name}")
        words, sizes = tokens.values.dictionary.to_pylist(), tokens.value_lengths().to_numpy()
        lengths = sizes.reshape(len(texts), -1).sum(1)
        # A text without a token is one blank word.
        blanks, lengths = np.cumsum(lengths)[lengths == 0], lengths.clip(min=1)
        word_places = np.insert(tokens.flatten().indices.to_numpy(), blanks, len(words))
        if (longest := lengths.max()) > MAX_TOKENS:
            raise too_long(texts[int(lengths.argmax())].as_py(), longest)
        ids, roles = np.array([*map(self.word_id, words), BLANK], np.int32), None
        if self.entities:
            roles = np.insert(np.repeat(np.tile(_SEGMENT_ROLES, len(texts)), sizes), blanks, OUTSIDE)
        examples = Examples(ids[word_places], lengths.reshape(len(labels), -1), labels, roles)

        def sentences() -> list[list[str]]:
            return spelled([*words, RESERVED_WORDS[BLANK]], word_places, lengths)

        given = given_forest(trees, node_classes) if trees and self.structures else None
        parse = cache(lambda: self.parse(sentences()))
        forests = {structure: grow(structure, examples, given, parse) for structure in self.structures}
        return replace(examples, forests=forests), sentences


def _segmented(texts: pa.Array) -> pa.Array:
    pieces = []
    for text in texts.to_pylist():
        try:
            pieces += segments(text) if text.strip() else [""] * len(_SEGMENT_ROLES)
        except ValueError as error:
            raise InputError(f"The text that starts {text[:40]!r}: {error}.") from None
    return pa.array(pieces, pa.large_string())


def interleave(columns: list[pa.Array]) -> pa.Array:
    """Each example's first text, then its second."""
    texts = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return texts.take(np.arange(len(texts)).reshape(len(columns), -1).T.ravel())
