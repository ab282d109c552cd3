"""Trace one trained network, and work out the settings by which the runtime feeds it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn

from compalign_ray.export.onnx.substitutes import with_substitutes
from compalign_ray.export.onnx.tracing import Inputs, Tensors, trace
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.models.controls.naive_bayes import NaiveBayesLinear
from compalign_ray.models.controls.ngrams import NgramLinear
from compalign_ray.models.controls.tfidf import TfidfLinear
from compalign_ray.models.padded_batch import PaddedBatch, PaddedPieces, PaddedTexts
from compalign_ray.models.student.network import Student
from compalign_ray.models.views import side_by_side
from compalign_ray.tasks.batching import cutting
from compalign_ray.tasks.settings import WindowSettings
from compalign_ray.tasks.tokens import RESERVED_WORDS


@dataclass(frozen=True)
class Feed:
    """How the runtime feeds one kind of network."""

    inputs: Inputs
    settings: dict[str, Any]
    logits: Callable[[Tensors], Tensor]
    feature_rows: str = "texts"
    """The name of the axis that has a row of features for each example."""


def trace_network(model: TextClassifier) -> tuple[ir.Model, dict[str, Any]]:
    """Return the graph, whose `outputs` are logits or a regression's numbers, and the settings."""
    network = with_substitutes(model.network)
    feed_of = next(feed_of for kind, feed_of in _FEEDS.items() if isinstance(network, kind))
    feed = feed_of(model, network)
    inputs = feed.inputs
    settings = feed.settings | {"cutting": cutting(model.recipe), "vote": model.recipe.pick(WindowSettings).vote}
    if width := model.shape.feature_width:
        inputs = {**inputs, "features": (torch.float32, [feed.feature_rows, width])}
        settings["features"] = model.coder.stored()

    def run(given: Tensors) -> list[Tensor]:
        logits = feed.logits(given)
        return [network.rescaling(logits) if model.kind.rescaled else logits.double()]

    return trace(f"the model {model.params['model']}", network, run, inputs, ["outputs"]), settings


def _is_joined(model: TextClassifier) -> bool:
    return model.shape.paired and cutting(model.recipe)["pairing"] == "joined"


def _padded_feed(model: TextClassifier, network: Any) -> Feed:
    shape = model.shape
    views = model.recipe.frozen_views
    text_views = {f"text_view_{n}": view for n, view in enumerate(views) if view in shape.text_widths}
    token_views = {f"token_view_{n}": view for n, view in enumerate(views) if view in shape.token_widths}
    rows = "joined_texts" if _is_joined(model) else "texts"
    inputs: dict[str, Any] = {n: (torch.float32, [rows, shape.text_widths[v]]) for n, v in text_views.items()}
    inputs |= {name: (torch.float16, ["words", shape.token_widths[view]]) for name, view in token_views.items()}
    subword_views = {f"subwords_{n}": view for n, view in enumerate(views) if view in model.subwords}
    inputs |= {name: (torch.float16, ["words", model.subwords[view].width]) for name, view in subword_views.items()}
    settings: dict[str, Any] = {"reads": "texts", "text_views": text_views, "token_views": token_views, "encoders": []}
    settings["subword_views"] = subword_views
    for number, name in enumerate(model.recipe.tuned_encoders):
        view = model.tuned.views[name]
        limit = min(view.max_length or view.files.layout.limit, view.files.layout.limit)
        settings["encoders"].append({"prefix": view.prefix, "limit": limit, "keep_end": view.keep_end})
        for field, dtype in zip(PaddedPieces._fields, (torch.int64, torch.int64, torch.bool), strict=True):
            inputs[f"{field}_{number}"] = dtype, ["texts", f"pieces_{number}"]
    if by_word := len(model.recipe.views) - len(text_views) - len(settings["encoders"]):
        sizes = {"word_ids": ["words"], "index": ["texts", "time"], "lengths": ["texts"]}
        inputs |= {name: (torch.int64, size) for name, size in sizes.items()}
        settings |= {"reads": "words", "words": list(model.ids) if by_word > len(token_views) else RESERVED_WORDS}
    is_siamese = shape.paired and not (_is_joined(model) or model.recipe.tuned_encoders)
    feature_rows = "pairs" if is_siamese else "texts"
    return Feed(inputs, settings, lambda given: network.predict(_padded_batch(given, settings)), feature_rows)


def _padded_batch(given: Tensors, settings: dict[str, Any]) -> PaddedBatch:
    sequences = []
    if "index" in given:
        vectors = {view: given[name] for name, view in (settings["token_views"] | settings["subword_views"]).items()}
        sequences.append(PaddedTexts(given["word_ids"], given["index"], given["lengths"], token_vectors=vectors))
    numbers = range(len(settings["encoders"]))
    pieces = [PaddedPieces(*(given[f"{field}_{number}"] for field in PaddedPieces._fields)) for number in numbers]
    text_vectors = side_by_side([given[name] for name in settings["text_views"]])
    return PaddedBatch(sequences, text_vectors, pieces, features=given.get("features"))


def _student_feed(model: TextClassifier, network: Student) -> Feed:
    def logits(given: Tensors) -> Tensor:
        return network.head(network.padded_roots(given["rows"], given["lengths"]), None, given.get("features"))

    inputs: Inputs = {"rows": (torch.int64, ["texts", "time"]), "lengths": (torch.int64, ["texts"])}
    settings = {"reads": "pieces", "tokenizer": network.tokenizer_json, "pieces": network.pieces.tolist()}
    return Feed(inputs, settings, logits, "pairs" if model.shape.paired else "texts")


def _ngram_feed(model: TextClassifier, network: NgramLinear, reads: str = "n-grams") -> Feed:
    settings: dict[str, Any] = {"reads": reads, "terms": list(map(list, network.vocabularies.values()))}
    settings["parts"] = {"count": network.text_parts, "read": list(map(int, list(network.vocabularies)[2:]))}
    return _sparse_feed(model, network, settings)


def _tfidf_feed(model: TextClassifier, network: TfidfLinear) -> Feed:
    words = [word.lower() for word in model.ids]
    pairs = zip(*np.divmod(network.terms.numpy(), 1 << 32), strict=True)
    terms = [f"{words[first - 1]} {words[second]}" if first else words[second] for first, second in pairs]
    return _sparse_feed(model, network, {"reads": "bigrams", "terms": [terms], "words": list(model.ids)})


def _sparse_feed(model: TextClassifier, network: Any, settings: dict[str, Any]) -> Feed:
    """A linear model of terms reads the columns of its features that are not zero, and their values."""

    def logits(given: Tensors) -> Tensor:
        rows = nn.functional.embedding(given["columns"], network.weight)
        summed = (given["values"].unsqueeze(1) @ rows).squeeze(1) + network.bias
        if width := model.shape.feature_width:
            return summed + network.column_scale * given["features"] @ network.weight[-width:]
        return summed

    inputs: Inputs = {"columns": (torch.int64, ["texts", "terms"]), "values": (torch.float32, ["texts", "terms"])}
    return Feed(inputs, settings | {"idf": network.idf.numpy()}, logits)


_FEEDS: dict[type, Callable[[TextClassifier, Any], Feed]] = {
    NaiveBayesLinear: partial(_ngram_feed, reads="trigrams"),
    NgramLinear: _ngram_feed,
    TfidfLinear: _tfidf_feed,
    Student: _student_feed,
    nn.Module: _padded_feed,
}
"""The first class that a network belongs to decides."""
