"""Write the graphs of a loaded model or ensemble, and the settings that tie them together."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from compalign_ray.encoders.encoder import Encoder
from compalign_ray.encoders.view import EncoderView
from compalign_ray.export.onnx.networks import trace_network
from compalign_ray.export.onnx.runtime.sessions import KNOWN_WORDS, SETTINGS, TOKEN_RULES
from compalign_ray.export.onnx.substitutes import OnnxWindowReader
from compalign_ray.export.onnx.token_rules import BY_CHARACTERS, token_rules
from compalign_ray.export.onnx.tracing import Inputs, Tensors, Unsupported, trace
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.known_words import known_words
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.models.recipe import Recipe
from compalign_ray.tasks.kinds import KINDS

_MARKUP = ("<br />",)
"""All that any corpus format replaces in a text."""
_WINDOW_INPUTS: Inputs = {
    "ids": (torch.int64, ["texts", "pieces"]),
    **dict.fromkeys(["mask", "visible", "counted"], (torch.bool, ["texts", "pieces"])),
    **dict.fromkeys(["pieces", "owners"], (torch.int64, ["words"])),
    "counts": (torch.int64, ["tokens"]),
}
"""The fields of `WindowInputs`, in their order."""


def check_convertible(description: dict[str, Any]) -> None:
    """Raise Unsupported for a model that needs more around its graph than the runtime has."""
    for network in description.get(MEMBERS, [description]):
        entry = Recipe(network["params"]).entry
        if entry.output != "logits" or entry.trees:
            raise Unsupported(f"the {'tree network' if entry.trees else 'parser'} {network['params']['model']}")
        for view, kind in network["text_views"].items():
            raise Unsupported(f"the view {view}, of the kind {kind}")
    if KINDS[kind := description["shape"]["kind"]].entities:
        raise Unsupported(f"a task of the kind {kind}")


class Converter:
    """Fills the new folder of an export's graphs."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.packages = {"numpy", "onnxruntime"}
        self.encoder_graphs: dict[str, ir.Model] = {}
        """Each graph that holds an encoder, by its name."""

    @torch.no_grad()
    def write(self, model: TextClassifier) -> None:
        first = model.networks[0]
        views: dict[str, dict[str, EncoderView]] = defaultdict(dict)
        for name, view in (item for named in first.frozen.passes.values() for item in named.items()):
            views[view.files.identity][name] = view
        networks = [self._network(f"network-{number}", member) for number, member in enumerate(model.networks)]
        self._token_rules([m for m, network in zip(model.networks, networks, strict=True) if "words" in network], first)
        encoders = enumerate(first.frozen.encoders.items())
        settings = {
            "encoders": [
                self.write_encoder(f"encoder-{n}", encoder, views[identity]) for n, (identity, encoder) in encoders
            ],
            "networks": networks,
            "mixing": type(model.mixing).__name__,
            "predicts_labels": model.predicts_labels,
            "replacements": {mark: model.format.clean(mark) for mark in _MARKUP},
            "unicode_form": first.unicode_form,
        }
        self._write_json(SETTINGS, settings)
        self._write_json(KNOWN_WORDS, known_words(model.networks))

    def save(self, name: str, graph: ir.Model) -> None:
        """Write a graph. Its weights go into a file beside it, from which ONNX Runtime maps them."""
        ir.save(graph, self.folder / f"{name}.onnx", external_data=f"{name}.onnx.data", size_threshold_bytes=4096)

    def _network(self, name: str, member: TextClassifier) -> dict[str, Any]:
        graph, settings = trace_network(member)
        self.save(name, graph)
        if "tokenizer" in settings:
            self.packages.add("tokenizers")
        if "idf" in settings:
            np.save(self.folder / f"{name}.idf.npy", settings.pop("idf"))
        for input_name, view in settings.get("subword_views", {}).items():
            member.subwords[view].save(self.folder / f"{name}.{input_name}.npz")
        for number, view in enumerate(member.recipe.tuned_encoders):
            self._holds_encoder(name, graph, f"{name}-encoder-{number}", member.tuned.tokenizers[view].as_json())
        return settings | {"graph": name}

    def write_encoder(self, name: str, encoder: Encoder, views: dict[str, EncoderView]) -> dict[str, Any]:
        """Write one graph for all of a frozen encoder's views, and one for whatever follows its pooling."""
        wanted = {view_name: (view.request.kind, view.layers) for view_name, view in views.items()}
        reader = OnnxWindowReader(encoder.transformer, encoder.files.layout, wanted.values())
        widths = reader.settings.widths
        part = f"the encoder of the view {min(views)}"
        graph = trace(part, reader, lambda given: reader(*given.values()).values(), _WINDOW_INPUTS, list(widths))
        self.save(name, graph)
        self._holds_encoder(name, graph, name, encoder.tokenizer.as_json())
        pooled: Inputs = {output: (torch.float32, ["texts", widths[output]]) for output in reader.pooled}
        if pooled:
            finished = [f"finished_{output}" for output in pooled]
            self.save(f"{name}-head", trace(part, encoder.head, partial(_finish, encoder), pooled, finished))
        described = {key: view.options() | {"wanted": wanted[key]} for key, view in views.items()}
        return {"graph": name, "pass": vars(reader.settings), "has_head": bool(pooled), "views": described}

    def _holds_encoder(self, name: str, graph: ir.Model, stem: str, tokenizer: str) -> None:
        self.encoder_graphs[name] = graph
        self.packages.add("tokenizers")
        (self.folder / f"{stem}.tokenizer.json").write_bytes(tokenizer.encode())

    def _token_rules(self, readers: list[TextClassifier], first: TextClassifier) -> None:
        """A model with no `readers` of tokens needs the rules only to count those of a very long text."""
        for member in readers:
            if (preprocess := member.params["preprocess"]) not in ("plain", "given"):
                raise Unsupported(f"`preprocess: {preprocess}`, which needs spaCy's tagger")
        try:
            rules = token_rules(first.description["tokeniser"])
        except Unsupported:
            if readers:
                raise
            rules = BY_CHARACTERS
        self._write_json(TOKEN_RULES, rules)
        if rules["character"]:
            self.packages.add("regex")

    def _write_json(self, name: str, content: Any) -> None:
        (self.folder / name).write_bytes(json.dumps(content, separators=(",", ":")).encode())


def _finish(encoder: Encoder, pooled: Tensors) -> list[torch.Tensor]:
    """The copy keeps an output apart from its input, where nothing follows the pooling."""
    return [encoder.finish(name, vectors).clone() for name, vectors in pooled.items()]
