"""Write the graphs of a loaded model or ensemble, and the settings that tie them together."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from compalign_ray.encoders.view import EncoderView
from compalign_ray.export.onnx.encoders import write_frozen
from compalign_ray.export.onnx.graph import Unsupported
from compalign_ray.export.onnx.networks import write_json, write_network
from compalign_ray.export.onnx.runtime.kinds import KINDS
from compalign_ray.export.onnx.runtime.sessions import KNOWN_WORDS, SETTINGS
from compalign_ray.export.onnx.token_rules import token_rules
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.encoders import FrozenEncoders
from compalign_ray.inference.known_words import known_words
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.models.finding import is_own
from compalign_ray.models.recipe import Recipe

_TOKEN_RULES = "tokeniser.json"
_MARKUP = ("<br />",)
"""All that any corpus format replaces in a text."""


def check_convertible(description: dict[str, Any]) -> None:
    """Raise Unsupported for a model that its description rules out."""
    for network in description.get(MEMBERS, [description]):
        name = network["params"]["model"]
        if is_own(name):
            raise Unsupported(f"your own model {name}")
        entry = Recipe(network["params"]).entry
        if entry.output != "logits":
            raise Unsupported(f"the parser {name}")
        if entry.trees:
            raise Unsupported(f"the tree network {name}")
        if network["text_views"]:
            view, kind = min(network["text_views"].items())
            raise Unsupported(f"the view {view}, of the kind {kind}")
    if (kind := description["shape"]["kind"]) not in KINDS:
        raise Unsupported(f"a task of the kind {kind}")


def has_encoder(description: dict[str, Any]) -> bool:
    networks = description.get(MEMBERS, [description])
    return bool(description["encoder_views"]) or any(network["tuned_views"] for network in networks)


@torch.no_grad()
def write_graphs(folder: Path, model: TextClassifier, *, int8: bool) -> list[str]:
    """Fill the folder of the graphs, and return the packages that running them takes."""
    folder.mkdir(exist_ok=True)
    description = model.description
    members = model.networks
    networks = [write_network(folder / f"network-{n}", member, int8=int8) for n, member in enumerate(members)]
    packages = ["numpy", "onnxruntime"]
    if has_encoder(description):
        packages.append("tokenizers")

    reading = [
        member for member, own in zip(members, networks, strict=True) if own["reads"] in ("sequences", "bigrams")
    ]
    for member in reading:
        if (preprocess := member.params["preprocess"]) not in ("plain", "given"):
            raise Unsupported(f"`preprocess: {preprocess}`, which needs spaCy's tagger")
    if reading:
        rules = token_rules(description["tokeniser"])
        write_json(folder / _TOKEN_RULES, rules)
        if rules["character"]:
            packages.append("regex")

    is_ensemble = MEMBERS in description
    settings = {
        "labels": model.labels,
        "columns": model.columns,
        "kind": model.kind.name,
        "replacements": {mark: model.format.clean(mark) for mark in _MARKUP if model.format.clean(mark) != mark},
        "unicode_form": members[0].unicode_form,
        "tokeniser": _TOKEN_RULES if reading else None,
        "encoders": _write_frozen_encoders(folder, members[0].frozen, int8=int8),
        "networks": networks,
        "mixing": model.kind.mixing and type(model.kind.mixing).__name__,
        "ensemble": {key: description[key] for key in ("weights", "temperatures")} if is_ensemble else None,
        "temperature": description.get("temperature"),
    }
    write_json(folder / SETTINGS, settings)
    write_json(folder / KNOWN_WORDS, known_words(members))
    return packages


def _write_frozen_encoders(folder: Path, frozen: FrozenEncoders, *, int8: bool) -> list[dict[str, Any]]:
    """Write each encoder once, however many views and networks read it."""
    views: dict[str, dict[str, EncoderView]] = defaultdict(dict)
    for named in frozen.passes.values():
        for name, view in named.items():
            views[view.files.identity][name] = view
    return [
        write_frozen(folder / f"encoder-{number}", frozen.encoders[identity], own, int8=int8)
        for number, (identity, own) in enumerate(views.items())
    ]
