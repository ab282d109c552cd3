"""Feed a trained network's graph. There is one class for each thing that a network may read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from compalign_ray.arrays import NO_ROW, like_lengths, padded
from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.row_layout import Columns
from compalign_ray.encoders.gathering import Arrays
from compalign_ray.encoders.splitting import cut_texts
from compalign_ray.export.onnx.runtime.sessions import Graphs
from compalign_ray.models.controls.terms import (
    PART_WEIGHT,
    character_ngrams,
    distinct_trigrams,
    split_text,
    with_bigrams,
    word_ngrams,
)
from compalign_ray.models.student.cutting import Cutter
from compalign_ray.tasks.items import Items, tokens_at
from compalign_ray.tasks.tokens import Tokens
from compalign_ray.vectors.subwords import Subwords

BATCH_PIECES = 512  # an encoder's states for a larger batch fall out of the processor's cache
_PLACES = 4096
"""A group of items is padded to at most this many tokens or terms."""
Feeds = tuple[np.ndarray, Iterator[tuple[np.ndarray, Arrays]]]
"""The row that each item comes from; and groups of items, each as their numbers and the graph's inputs."""
Features = tuple[np.ndarray, np.ndarray]
"""The columns that are not zero, and their values."""


class NewTexts(NamedTuple):
    raw: list[str]
    """Each first text of a pair is followed by its second."""
    sides: int
    tokens: list[list[str]]
    """This is empty if no network reads tokens."""
    views: Arrays
    """The frozen encoders' vectors, with a row for each text or for each token."""
    feature_cells: Columns = ()


class Network:
    """Reads whole texts, as the vectors of frozen encoders or as the pieces of its own."""

    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        self.settings = settings
        name = settings["graph"]
        self._session = graphs.session(name)
        self._coder = FeatureCoder.load(settings.get("features", ()))
        self._ids = dict(zip(settings.get("words", ()), count()))
        self._tokenizers = [graphs.tokenizer(f"{name}-encoder-{n}") for n in range(len(settings.get("encoders", ())))]

    def outputs(self, texts: NewTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs [items, classes], and the row that each item comes from."""
        owners, feeds = self.feeds(texts)
        if self._coder.columns:
            matrix = self._coder.matrix(texts.feature_cells).astype(np.float32)
            feeds = ((group, inputs | {"features": matrix[owners[group]]}) for group, inputs in feeds)
        groups, outputs = zip(*((group, self._session(inputs)["outputs"]) for group, inputs in feeds), strict=True)
        return np.concatenate(outputs)[np.argsort(np.concatenate(groups))], owners

    def feeds(self, texts: NewTexts) -> Feeds:
        rows = np.arange(len(texts.raw) // texts.sides)
        if not self._tokenizers:
            return rows, iter([(rows, self._text_views(texts, slice(None)))])
        sides = texts.raw[:: texts.sides], texts.raw[1::2] if texts.sides == 2 else None
        encoders = zip(self._tokenizers, self.settings["encoders"], strict=True)
        cuts = [cut_texts(tokenizer, *sides, **options) for tokenizer, options in encoders]

        def feed(group: np.ndarray) -> Arrays:
            names = (f"{field}_{number}" for number in range(len(cuts)) for field in ("ids", "type_ids", "mask"))
            return dict(zip(names, chain(*(pieces.take(group).padded() for pieces in cuts)), strict=True))

        return rows, ((group, feed(group)) for group in like_lengths(cuts[0].lengths, BATCH_PIECES))

    def _text_views(self, texts: NewTexts, numbers: np.ndarray | slice) -> Arrays:
        return {name: texts.views[view][numbers] for name, view in self.settings["text_views"].items()}

    def _cut(self, texts: NewTexts) -> tuple[Tokens, Items]:
        """A word that the model lacks is tried in lower case, and then has the id after the last word's."""
        known = self._ids
        ids = [known.get(token, known.get(token.lower(), len(known))) for row in texts.tokens for token in row]
        tokens = Tokens(np.array(ids, np.int64), np.reshape([*map(len, texts.tokens)], (-1, texts.sides)))
        return tokens, Items.of(tokens, **self.settings["cutting"])


class Words(Network):
    """Reads a vector for each token, from tables in its graph or from frozen encoders, and maybe for each text."""

    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        super().__init__(graphs, settings)
        files = {name: f"{settings['graph']}.{name}.npz" for name in settings.get("subword_views", ())}
        self._subwords = {name: Subwords.load(graphs.folder / file) for name, file in files.items()}

    def feeds(self, texts: NewTexts) -> Feeds:
        tokens, items = self._cut(texts)
        by_token = {name: texts.views[view] for name, view in self.settings["token_views"].items()}
        by_token |= {name: subwords.of_tokens(texts.tokens, self._ids) for name, subwords in self._subwords.items()}

        def feed(group: np.ndarray) -> Arrays:
            places, lengths = items.take(group)
            words = tokens_at(tokens, places)
            # Beside vectors that are given for each token, every token counts as a word of its own.
            words, index = (words, np.arange(len(words))) if by_token else np.unique(words, return_inverse=True)
            inputs = {name: vectors[places] for name, vectors in by_token.items()}
            for vectors in inputs.values():
                vectors[places == NO_ROW] = 0
            inputs |= {"word_ids": words, "index": padded(index, lengths), "lengths": lengths}
            return inputs | self._text_views(texts, tokens.texts_of(items.owners[group]))

        return items.owners, ((group, feed(group)) for group in like_lengths(items.lengths.max(1), _PLACES))


class Pieces(Network):
    """The student, which cuts raw text into the pieces of its own table."""

    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        super().__init__(graphs, settings)
        self._cutter = Cutter(settings.pop("tokenizer"), settings.pop("pieces"))

    def feeds(self, texts: NewTexts) -> Feeds:
        rows, lengths = self._cutter.cut(texts.raw)
        pieces = Tokens(rows, lengths.reshape(-1, texts.sides))
        items = Items.whole(pieces)

        def feed(group: np.ndarray) -> Arrays:
            places, lengths = items.take(group)
            return {"rows": padded(rows[places], lengths), "lengths": lengths}

        return items.owners, ((group, feed(group)) for group in like_lengths(items.lengths.max(1), BATCH_PIECES))


class Ngrams(Network):
    """Reads the raw text. Each kind of term has a block of columns, with (1 + log tf) · idf at unit length."""

    word_terms = staticmethod(word_ngrams)

    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        super().__init__(graphs, settings)
        self._idf = np.load(graphs.folder / f"{settings['graph']}.idf.npy")
        columns = count()
        self._blocks = [dict(zip(terms, columns, strict=False)) for terms in settings.pop("terms")]
        self._within_word = lru_cache(20_000)(lambda word: [*map(self._blocks[1].get, character_ngrams(word))])

    def feeds(self, texts: NewTexts) -> Feeds:
        owners, features = self._features(texts)
        lengths = np.array([len(columns) for columns, _ in features])

        def feed(group: np.ndarray) -> Arrays:
            columns, values = _joined(features[item] for item in group)
            return {"columns": padded(columns, lengths[group]), "values": padded(values, lengths[group])}

        return owners, ((group, feed(group)) for group in like_lengths(lengths + 1, _PLACES))

    def _features(self, texts: NewTexts) -> tuple[np.ndarray, list[Features]]:
        features = []
        for text in texts.raw:
            characters = chain.from_iterable(map(self._within_word, text.lower().split()))
            whole = map(self._weighted, (map(self._blocks[0].get, self.word_terms(text)), characters))
            features.append(_joined(chain(whole, self._of_parts(text))))
        if texts.sides == 2:
            features = list(map(self._compared, features[0::2], features[1::2]))
        return np.arange(len(features)), features

    def _of_parts(self, text: str) -> Iterator[Features]:
        """Yield the block of each of the text's columns that has one."""
        for number, block in enumerate(self._blocks[2:]):
            parts = self.settings["parts"]
            cell = split_text(text, parts["count"])[parts["read"][number]]
            columns, values = self._weighted(map(block.get, self.word_terms(cell)))
            yield columns, PART_WEIGHT * values

    def _weighted(self, found: Iterable[int | None]) -> Features:
        counts = Counter(found)
        del counts[None]
        columns = np.fromiter(counts, np.int64)
        weights = (1 + np.log(np.fromiter(counts.values(), np.float32))) * self._idf[columns]
        return columns, weights / (np.linalg.norm(weights) or 1)

    def _side_by_side(self, parts: list[Features]) -> Features:
        return _joined((columns + number * len(self._idf), values) for number, (columns, values) in enumerate(parts))

    def _compared(self, first: Features, second: Features) -> Features:
        """Return [u, v, |u − v|, u · v]."""
        columns = np.union1d(first[0], second[0])
        u, v = np.zeros((2, len(columns)), np.float32)
        u[np.searchsorted(columns, first[0])] = first[1]
        v[np.searchsorted(columns, second[0])] = second[1]
        return self._side_by_side([first, second, (columns, abs(u - v)), (columns, u * v)])


class Trigrams(Ngrams):
    """Counts each of a text's 1-3-grams once."""

    word_terms = staticmethod(distinct_trigrams)


class Bigrams(Ngrams):
    """Reads the known tokens and their bigrams, in lower case."""

    def _features(self, texts: NewTexts) -> tuple[np.ndarray, list[Features]]:
        tokens, items = self._cut(texts)
        places, lengths = items.take(slice(None))
        known = self.settings["words"]
        words = [known[n].lower() if n < len(known) else "\0 unknown" for n in tokens_at(tokens, places).tolist()]
        spans = (words[stop - length : stop] for stop, length in zip(np.cumsum(lengths), lengths, strict=True))
        features = [self._weighted(map(self._blocks[0].get, with_bigrams(span))) for span in spans]
        sides = items.lengths.shape[1]
        return items.owners, [self._side_by_side(features[n : n + sides]) for n in range(0, len(features), sides)]


def _joined(parts: Iterable[Features]) -> Features:
    columns, values = zip(*parts, strict=True)
    return np.concatenate(columns), np.concatenate(values)


NETWORKS: dict[str, type[Network]] = {
    "texts": Network,
    "words": Words,
    "n-grams": Ngrams,
    "trigrams": Trigrams,
    "bigrams": Bigrams,
    "pieces": Pieces,
}
"""The classes, by what a network's settings say that it reads."""
