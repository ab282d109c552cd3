"""Feed a trained network's graph. There is one class for each thing that a network may read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from compalign_ray.arrays import like_lengths
from compalign_ray.export.onnx.runtime.encoders import TunedEncoder
from compalign_ray.export.onnx.runtime.sessions import Graphs
from compalign_ray.export.onnx.runtime.terms import Features, Tfidf, character_ngrams, with_bigrams, word_ngrams
from compalign_ray.export.onnx.runtime.texts import Texts, Vocabulary, cut, padded, sides_of

_PLACES = 8192
"""A group of items is padded to at most this many tokens or terms."""
Feeds = Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]
"""Yields the numbers of some items, with the graph's inputs for them."""


class Network(ABC):
    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.session = graphs.session(settings["graph"])
        self.load(graphs)

    def load(self, graphs: Graphs) -> None:  # noqa: B027
        """Read what is needed beside the graph."""

    @abstractmethod
    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        """Return the row that each item comes from, and the inputs for all items."""

    def outputs(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs [items, classes], and the row that each item comes from."""
        owners, feeds = self.inputs(texts)
        numbers = []
        outputs = []
        for group, inputs in feeds:
            numbers.append(group)
            outputs += self.session.run(["outputs"], inputs)
        return np.concatenate(outputs)[np.argsort(np.concatenate(numbers))], owners

    def _named(self, suffix: str) -> str:
        return f"{self.settings['graph']}.{suffix}"


class TextVectors(Network):
    """Reads only the frozen encoders' vectors of whole texts."""

    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        rows = np.arange(len(texts.raw) // texts.sides)
        return rows, iter([(rows, self._text_vectors(texts, rows))])

    def _text_vectors(self, texts: Texts, rows: np.ndarray) -> dict[str, np.ndarray]:
        numbers = sides_of(rows, texts.sides)
        return {name: texts.views[view][numbers] for name, view in self.settings["text_views"].items()}


class Sequences(TextVectors):
    """Reads a vector for each token, from tables in its graph or from frozen encoders, and maybe for each text."""

    def load(self, graphs: Graphs) -> None:
        self._vocabulary = Vocabulary(graphs.json(self._named("words.json")))

    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        items = cut(texts, self.settings)
        ids = self._vocabulary.ids(texts.words)

        def feed(group: np.ndarray) -> dict[str, np.ndarray]:
            spans = items.spans_of(group)
            places = padded(spans, np.int64)
            inputs = {"words": ids[places], "lengths": np.array([len(span) for span in spans], np.int64)}
            inputs |= {name: texts.views[view][places] for name, view in self.settings["token_views"].items()}
            return inputs | self._text_vectors(texts, items.owners[group])

        return items.owners, ((group, feed(group)) for group in items.groups(_PLACES))


class FineTuned(Network):
    """Reads the vectors of its own encoders."""

    def load(self, graphs: Graphs) -> None:
        self._encoders = [TunedEncoder(graphs, settings) for settings in self.settings["encoders"]]

    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        vectors = np.hstack([encoder.vectors(texts) for encoder in self._encoders])
        rows = np.arange(len(vectors))
        return rows, iter([(rows, {"vectors": vectors})])


class _Sparse(Network):
    def load(self, graphs: Graphs) -> None:
        self._tfidf = Tfidf(graphs.json(self._named("terms.json")), np.load(graphs.folder / self._named("idf.npy")))

    def _feeds(self, features: list[Features]) -> Feeds:
        for group in like_lengths(np.array([len(columns) + 1 for columns, _ in features]), _PLACES):
            columns = padded([features[item][0] for item in group], np.int64)
            yield group, {"columns": columns, "values": padded([features[item][1] for item in group], np.float32)}


class Ngrams(_Sparse):
    """Reads the n-grams of words and of characters in the raw text."""

    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        features = [self._tfidf.features(word_ngrams(text), character_ngrams(text)) for text in texts.raw]
        if texts.sides == 2:
            features = list(map(self._tfidf.compared, features[0::2], features[1::2]))
        return np.arange(len(features)), self._feeds(features)


class Bigrams(_Sparse):
    """Reads the known tokens and their bigrams, in lower case."""

    def load(self, graphs: Graphs) -> None:
        super().load(graphs)
        self._vocabulary = Vocabulary(graphs.json(self._named("words.json")))
        self._folded = np.array([*map(str.lower, self._vocabulary.words), "\0 unknown"], object)

    def inputs(self, texts: Texts) -> tuple[np.ndarray, Feeds]:
        items = cut(texts, self.settings)
        words = self._folded[self._vocabulary.ids(texts.words)]
        features = [self._tfidf.features(with_bigrams(words[span].tolist())) for span in items.spans]
        sides = len(features) // len(items.owners)
        joined = [self._tfidf.side_by_side(features[start : start + sides]) for start in range(0, len(features), sides)]
        return items.owners, self._feeds(joined)


NETWORKS: dict[str, type[Network]] = {
    "text vectors": TextVectors,
    "sequences": Sequences,
    "pieces": FineTuned,
    "n-grams": Ngrams,
    "bigrams": Bigrams,
}
"""The classes, by what a network's settings say that it reads."""
