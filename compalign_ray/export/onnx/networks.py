"""Write one trained network as a graph, and return the settings by which the runtime feeds it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from compalign_ray.export.onnx.encoders import write_tuned
from compalign_ray.export.onnx.graph import Graph, Unsupported
from compalign_ray.export.onnx.sequences import Sequences
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.controls.ngrams import NgramLinear
from compalign_ray.models.controls.probe import LinearProbe
from compalign_ray.models.controls.text_level import TextLevel
from compalign_ray.models.controls.tfidf import TfidfLinear
from compalign_ray.models.fine_tuned import FineTuned
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.thesis.align_attention import AlignAttention
from compalign_ray.models.views import COMMON_NORM, Views
from compalign_ray.tasks.settings import PairSettings, WindowSettings


def write_network(stem: Path, model: TextClassifier, *, int8: bool) -> dict[str, Any]:
    """The names of the files start as `stem` does. The graph's `outputs` are logits, or a regression's numbers."""
    writer = _Writer(stem, model, int8=int8)
    graph = writer.graph
    outputs = graph.cast(writer.logits(), np.float64)
    if model.kind.rescaled:
        rescaling: Any = model.network.rescaling
        outputs = graph.op("Add", graph.op("Mul", outputs, rescaling.scale), rescaling.shift)
    graph.save(stem.with_suffix(".onnx"), {"outputs": (outputs, np.float64, ["items", model.shape.classes])})
    return writer.settings


def write_json(path: Path, content: Any) -> None:
    path.write_bytes(json.dumps(content, separators=(",", ":")).encode())


class _Writer:
    def __init__(self, stem: Path, model: TextClassifier, *, int8: bool) -> None:
        self.stem = stem
        self.model = model
        self.int8 = int8
        self.graph = Graph()
        self.settings: dict[str, Any] = {"graph": stem.name}
        pairs = model.recipe.pick(PairSettings)
        self.joined_length = pairs.joined_length if model.shape.paired and pairs.pairing == "joined" else None

    def logits(self) -> str:
        match network := self.model.network:
            case Classifier():
                sequences = self._sequences(network.views)
                return self._head(network.head, [sequences.composed(network.composer, sequences.fused(network.fusion))])
            case AlignAttention():
                return self._align_attention(network)
            case TextLevel():
                self.settings["reads"] = "text vectors"
                return self._head(network.head, [])
            case LinearProbe():
                return self._probe(network)
            case FineTuned():
                return self._fine_tuned(network)
            case NgramLinear():
                return self._ngrams(network)
            case TfidfLinear():
                return self._bigrams(network)
        raise Unsupported(f"the network {type(network).__name__}")

    def _read_words(self, reads: str, *, looked_up: bool) -> None:
        windows = self.model.recipe.pick(WindowSettings)
        self.settings |= {"reads": reads, "joined_length": self.joined_length, **vars(windows)}
        write_json(self.stem.with_suffix(".words.json"), list(self.model.ids) if looked_up else [])

    def _sequences(self, views: Views) -> Sequences:
        sequences = Sequences(self.graph, views)
        self._read_words("sequences", looked_up=len(sequences.token_views) < len(views.widths))
        self.settings["token_views"] = sequences.token_views
        return sequences

    def _text_vectors(self) -> list[str]:
        """Return the text-level views side by side, each at the common norm, or nothing if there are none."""
        graph = self.graph
        widths = self.model.shape.text_widths
        views = [view for view in self.model.recipe.frozen_views if view in widths]
        named = self.settings["text_views"] = {f"text_view_{number}": view for number, view in enumerate(views)}
        if not named:
            return []
        inputs = [graph.input(name, np.float32, ["whole_texts", widths[view]]) for name, view in named.items()]
        vectors = graph.op("Mul", graph.join([graph.normalize(name) for name in inputs]), COMMON_NORM)
        if self.joined_length:  # a joined pair has one root, and the vectors of both its texts
            vectors = graph.op("Reshape", vectors, [-1, 2 * sum(widths[view] for view in views)])
        return [vectors]

    def _paired(self, vectors: str, features: int = ClassHead.pair_features) -> str:
        """Return the last so many of [u, v, |u − v|, u · v] for each pair of rows."""
        graph = self.graph
        u, v = (graph.op("Slice", vectors, [side], [np.iinfo(np.int64).max], [0], [2]) for side in (0, 1))
        return graph.join([u, v, graph.op("Abs", graph.op("Sub", u, v)), graph.op("Mul", u, v)][-features:])

    def _head(self, head: ClassHead, roots: list[str]) -> str:
        features = self.graph.join(roots + self._text_vectors())
        if head.siamese:
            features = self._paired(features, head.pair_features)
        return self.graph.linear(self.graph.sequential(features, head.hidden), head.dense)

    def _align_attention(self, network: AlignAttention) -> str:
        sequences = self._sequences(network.views)
        if len(network.composers) == 1:
            roots = [sequences.composed(network.composers[0], view) for view in sequences.widened()]
        else:
            roots = list(map(sequences.composed, network.composers, sequences.vectors))
        return self._head(network.head, roots)

    def _probe(self, network: LinearProbe) -> str:
        graph = self.graph
        self.settings["reads"] = "text vectors"
        means: list[str] = []
        if network.views.widths:
            sequences = self._sequences(network.views)
            means += map(sequences.mean, sequences.vectors)
        features = graph.join(means + self._text_vectors())
        if network.siamese:
            features = self._paired(features)
        standardised = graph.op("Div", graph.op("Sub", features, network.mean), network.spread)
        return graph.op("Add", graph.op("MatMul", standardised, network.weight), network.bias)

    def _fine_tuned(self, network: FineTuned) -> str:
        tuned = self.model.tuned
        encoders = []
        for number, name in enumerate(self.model.recipe.tuned_encoders):
            stem = self.stem.with_name(f"{self.stem.name}-encoder-{number}")
            own = network.encoders[number]
            encoders.append(write_tuned(stem, own, tuned.tokenizers[name], tuned.views[name], int8=self.int8))
        self.settings |= {"reads": "pieces", "encoders": encoders}
        width = sum(own["width"] * len(own["pooling"]) for own in encoders)
        return self._head(network.head, [self.graph.input("vectors", np.float32, ["items", width])])

    def _ngrams(self, network: NgramLinear) -> str:
        self.settings["reads"] = "n-grams"
        blocks = [list(network.vocabularies[kind]) for kind in ("words", "characters")]
        return self._sparse(blocks, network.idf, network.weight, network.bias)

    def _bigrams(self, network: TfidfLinear) -> str:
        self._read_words("bigrams", looked_up=True)
        words = [word.lower() for word in self.model.ids]
        terms = []
        for key in network.terms.tolist():
            first, second = divmod(key, 1 << 32)
            terms.append(f"{words[first - 1]} {words[second]}" if first else words[second])
        return self._sparse([terms], network.idf, network.weight, network.bias)

    def _sparse(self, blocks: list[list[str]], idf: Tensor, weight: Tensor, bias: Tensor) -> str:
        """Add a linear layer over the features that are not zero."""
        graph = self.graph
        write_json(self.stem.with_suffix(".terms.json"), blocks)
        np.save(self.stem.with_suffix(".idf.npy"), idf.numpy())
        rows = graph.op("Gather", weight, graph.input("columns", np.int64, ["items", "terms"]))
        values = graph.op("Unsqueeze", graph.input("values", np.float32, ["items", "terms"]), [1])
        return graph.op("Add", graph.op("Flatten", graph.op("MatMul", values, rows)), bias)
