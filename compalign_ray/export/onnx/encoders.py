"""Write an export's encoders as graphs, with their tokenizers, and return the settings that the runtime reads."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.encoders.encoder import Encoder
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.export.onnx.graph import Graph
from compalign_ray.export.onnx.transformer import write_transformer
from compalign_ray.models.inputs import TOKENS


def write_frozen(stem: Path, encoder: Encoder, views: Mapping[str, EncoderView], *, int8: bool) -> dict[str, Any]:
    """Write one graph that serves all of an encoder's views. The names of its files start as `stem` does."""
    layout = encoder.files.layout
    layers = {layer for view in views.values() for layer in view.layers}
    return _write(stem, encoder.transformer, encoder.tokenizer, layers, int8=int8) | {
        "head": _write_head(stem.with_name(f"{stem.name}-head"), encoder) if layout.head else None,
        "last_layer": layout.layers,
        "pools_prefix": layout.pools_prefix,
        "normalizes": any(kind == "Normalize" for kind, _ in layout.head),
        "views": {name: view.options() | {"pooled": view.kind != TOKENS} for name, view in views.items()},
    }


def write_tuned(stem: Path, network: Any, tokenizer: Tokenizer, view: EncoderView, *, int8: bool) -> dict[str, Any]:
    layout = view.files.layout
    settings = _write(stem, network.transformer, tokenizer, [layout.layers], int8=int8)
    return settings | {"prefix": view.prefix, "limit": min(view.max_length or layout.limit, layout.limit)}


def _write(
    stem: Path, transformer: Any, tokenizer: Tokenizer, layers: Collection[int], *, int8: bool
) -> dict[str, Any]:
    write_transformer(stem.with_suffix(".onnx"), transformer, layers, int8=int8)
    stem.with_suffix(".tokenizer.json").write_bytes(tokenizer.as_json().encode())
    layout = tokenizer.files.layout
    return {
        "graph": stem.name,
        "layers": sorted(layers),
        "width": layout.width,
        "limit": layout.limit,
        "pooling": layout.pooling,
        "uses_type_ids": layout.uses_type_ids,
    }


def _write_head(stem: Path, encoder: Encoder) -> str:
    """Write the Dense and Normalize modules that follow the pooling of the last layer."""
    layout = encoder.files.layout
    graph = Graph()
    vectors = graph.input("pooled", np.float32, ["texts", layout.width * len(layout.pooling)])
    for (kind, _), module in zip(layout.head, encoder.head.children(), strict=True):
        vectors = graph.normalize(vectors) if kind == "Normalize" else graph.sequential(vectors, module)
    graph.save(stem.with_suffix(".onnx"), {"vectors": (vectors, np.float32, ["texts", layout.pooled_width])})
    return stem.name
