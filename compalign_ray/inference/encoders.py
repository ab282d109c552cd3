"""The encoders that an exported model carries."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.encoders.encoder import Encoder
from compalign_ray.encoders.files import EncoderFolder
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView, encode_views
from compalign_ray.models.inputs import TOKENS
from compalign_ray.models.shards import Shards
from compalign_ray.tasks.examples import Examples
from compalign_ray.training.setup import Encoders

ENCODERS = "encoders"


def save_encoders(folder: Path, views: Mapping[str, EncoderView], *, weights: bool) -> dict[str, Any]:
    """Write each encoder into a model's folder once, and return what the description has to say of the views."""
    numbers: dict[str, int] = {}
    described = {}
    for name, view in views.items():
        files = view.files
        if files.identity not in numbers:
            numbers[files.identity] = len(numbers)
            files.copy_files(folder / ENCODERS / str(numbers[files.identity]), weights)
        described[name] = {
            "encoder": numbers[files.identity],
            "revision": files.revision,
            "layout": asdict(files.layout),
            "options": view.options(),
        }
    return described


def _load_views(folder: Path, described: Mapping[str, Any], *, weights: bool) -> dict[str, EncoderView]:
    views = {}
    for name, view in described.items():
        place = folder / ENCODERS / str(int(view["encoder"]))
        if not place.is_dir():
            raise FileNotFoundError(f"{place} is missing")
        files = EncoderFolder(str(place), place).files(view["layout"], weights=weights)
        if files.is_pickled:
            raise ValueError(f"{place} holds a pickle, which no export does")
        views[name] = EncoderView(files=files, **view["options"] | {"layers": tuple(view["options"]["layers"])})
    return views


class FrozenEncoders:
    """Computes an exported model's pooled and token views, always in float32."""

    def __init__(self, folder: Path, described: Mapping[str, Any]) -> None:
        self.passes: dict[tuple[Any, ...], dict[str, EncoderView]] = defaultdict(dict)
        self.encoders: dict[str, Encoder] = {}
        for name, view in _load_views(folder, described, weights=True).items():
            self.passes[view.reading][name] = view
            if view.files.identity not in self.encoders:
                self.encoders[view.files.identity] = view.encoder()

    def add_to(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        pooled: dict[str, np.ndarray] = {}
        in_context: dict[str, Shards] = {}
        for named in self.passes.values():
            views = list(named.values())
            matrices = encode_views(self.encoders[views[0].files.identity], views, texts, tokens)
            for (name, view), matrix in zip(named.items(), matrices, strict=True):
                if view.kind == TOKENS:
                    in_context[name] = Shards([matrix])
                else:
                    pooled[name] = matrix
        return replace(examples, text_views=examples.text_views | pooled, token_views=in_context)


class TunedEncoders:
    """The tokenizers and the architectures of fine-tuned encoders, whose weights are among the model's."""

    def __init__(self, folder: Path, described: Mapping[str, Any]) -> None:
        self.views = _load_views(folder, described, weights=False)
        self.tokenizers = {name: Tokenizer(view.files) for name, view in self.views.items()}

    def add_to(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        paired = examples.lengths.shape[1] == 2
        tagged = tokens if examples.frames else None
        pieces = {
            name: view.pieces(self.tokenizers[name], texts, paired=paired, tagged=tagged)
            for name, view in self.views.items()
        }
        return replace(examples, pieces=pieces)


def untrained(views: Mapping[str, EncoderView]) -> Encoders:
    """Return the views' networks, for a checkpoint to fill."""
    return {name: partial(view.network, weights=False) for name, view in views.items()}
