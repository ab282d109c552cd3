"""Read texts with an encoder's graph: frozen, in overlapping windows, or fine-tuned, cut at its limit."""

from collections import defaultdict
from typing import Any

import numpy as np

from compalign_ray.arrays import like_lengths, ranges
from compalign_ray.encoders.alignment import overlapping_pieces, reading, token_spans
from compalign_ray.encoders.splitting import SplitTexts, cut_texts, special_pieces, split_texts
from compalign_ray.encoders.windows import Batch, Windows
from compalign_ray.export.onnx.runtime.sessions import Graphs
from compalign_ray.export.onnx.runtime.texts import Texts

_BATCH_PIECES = 512  # the states of a larger batch fall out of the processor's cache
_FLOAT16_MAX = float(np.finfo(np.float16).max)


class _Transformer:
    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        from tokenizers import Tokenizer

        self.settings = settings
        self.tokenizer = Tokenizer.from_buffer((graphs.folder / f"{settings['graph']}.tokenizer.json").read_bytes())
        self._session = graphs.session(settings["graph"])

    def states(self, ids: np.ndarray, type_ids: np.ndarray, mask: np.ndarray) -> dict[int, np.ndarray]:
        """Return the states [texts, time, width] of each layer that the graph gives."""
        layers = self.settings["layers"]
        inputs = {"ids": ids, "type_ids": type_ids * self.settings["uses_type_ids"], "mask": mask}
        return dict(zip(layers, self._session.run([f"layer_{layer}" for layer in layers], inputs), strict=True))


class TunedEncoder(_Transformer):
    def vectors(self, texts: Texts) -> np.ndarray:
        """Return a vector for each row. A pair is one sequence."""
        settings = self.settings
        second = texts.raw[1::2] if texts.sides == 2 else None
        pieces = cut_texts(self.tokenizer, texts.raw[:: texts.sides], second, settings["prefix"], settings["limit"])
        vectors = np.zeros((len(pieces.lengths), settings["width"] * len(settings["pooling"])), np.float32)
        for group in like_lengths(pieces.lengths, _BATCH_PIECES):
            ids, type_ids, mask = pieces.take(group).padded()
            (states,) = self.states(ids, type_ids, mask).values()
            vectors[group] = _pool(states, settings["pooling"], mask, mask)
        return vectors


class FrozenEncoder(_Transformer):
    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        super().__init__(graphs, settings)
        self._head = graphs.session(settings["head"]) if settings["head"] else None
        self._passes: dict[tuple[str, int | None], dict[str, Any]] = defaultdict(dict)
        for name, view in settings["views"].items():
            self._passes[view["prefix"], view["max_length"]][name] = view

    def views(self, texts: Texts) -> dict[str, np.ndarray]:
        """Compute each of the encoder's views. Those that read a text alike come from one pass."""
        matrices: dict[str, np.ndarray] = {}
        for (prefix, max_length), views in self._passes.items():
            matrices |= self._read(texts, views, prefix, max_length)
        return matrices

    def _read(self, texts: Texts, views: dict[str, Any], prefix: str, max_length: int | None) -> dict[str, np.ndarray]:
        pooled_layers = {layer for view in views.values() if view["pooled"] for layer in view["layers"]}
        token_layers = {view["layers"][0] for view in views.values() if not view["pooled"]}
        raw = texts.raw if pooled_layers else []
        tokens = texts.tokens if token_layers else []
        readings = list(map(reading, texts.raw, tokens))
        numbers = {text: number for number, text in enumerate(dict.fromkeys([*raw, *readings]))}

        split = split_texts(self.tokenizer, list(numbers), prefix, max_length)
        windows = Windows(split, *special_pieces(self.tokenizer), self.settings["limit"])
        token_texts = np.repeat(np.array([numbers[text] for text in readings], np.int64), [len(row) for row in tokens])
        spans = token_spans(readings, tokens)
        token_vectors = _TokenVectors(token_layers, self.settings["width"], windows, split, token_texts, spans)
        text_vectors = _TextVectors(pooled_layers, self.settings, windows, len(numbers))
        for batch in windows.batches(_BATCH_PIECES):
            states = self.states(batch.ids, np.zeros_like(batch.ids), batch.mask)
            token_vectors.add(batch, states)
            text_vectors.add(batch, states)

        rows = [numbers[text] for text in raw]
        pooled = {layer: self._finish(text_vectors.mean(layer), layer)[rows] for layer in pooled_layers}
        return {
            name: np.hstack([(pooled if view["pooled"] else token_vectors.matrices)[layer] for layer in view["layers"]])
            for name, view in views.items()
        }

    def _finish(self, vectors: np.ndarray, layer: int) -> np.ndarray:
        if layer == self.settings["last_layer"] and self._head:
            return self._head.run(["vectors"], {"pooled": vectors})[0]
        if self.settings["normalizes"]:
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors


class _TextVectors:
    """Gathers the pooled vector of each distinct text. A window weighs as much as the pieces that it owns."""

    def __init__(self, layers: set[int], settings: dict[str, Any], windows: Windows, texts: int) -> None:
        self._windows = windows
        self._pools_prefix = settings["pools_prefix"]
        self._modes = {layer: settings["pooling"] if layer == settings["last_layer"] else ["mean"] for layer in layers}
        widths = {layer: settings["width"] * len(modes) for layer, modes in self._modes.items()}
        self._sums = {layer: np.zeros((texts, width), np.float32) for layer, width in widths.items()}
        self._weights = np.zeros((texts, 1), np.float32)

    def add(self, batch: Batch, states: dict[int, np.ndarray]) -> None:
        visible = batch.mask if self._pools_prefix else batch.mask & ~batch.prompt
        counted = visible & batch.owned
        texts = self._windows.text[batch.windows]
        weights = counted.sum(1, keepdims=True, dtype=np.float32)
        np.add.at(self._weights, texts, weights)
        for layer, modes in self._modes.items():
            np.add.at(self._sums[layer], texts, _pool(states[layer], modes, visible, counted) * weights)

    def mean(self, layer: int) -> np.ndarray:
        return self._sums[layer] / self._weights.clip(min=1)


class _TokenVectors:
    """Gathers the mean of each token's pieces, in float16 as the study did. One more row of zeros ends each matrix."""

    def __init__(
        self, layers: set[int], width: int, windows: Windows, split: SplitTexts, texts: np.ndarray, spans: np.ndarray
    ) -> None:
        self.matrices = {layer: np.zeros((len(texts) + 1, width), np.float16) for layer in layers}
        piece_texts = np.repeat(np.arange(len(split.lengths)), split.lengths)
        first, count = overlapping_pieces(texts, spans, piece_texts, split.spans)
        self._tokens = np.flatnonzero(count)
        window, self._positions, self._counts = windows.place(first[self._tokens], count[self._tokens])
        self._per_window = np.bincount(window, minlength=len(windows.text))
        self._by_window = np.split(np.argsort(window, kind="stable"), np.cumsum(self._per_window)[:-1])

    def add(self, batch: Batch, states: dict[int, np.ndarray]) -> None:
        chosen = np.concatenate([self._by_window[window] for window in batch.windows])
        counts = self._counts[chosen]
        rows = np.repeat(np.arange(len(batch.windows)), self._per_window[batch.windows])
        pieces = np.repeat(rows, counts), ranges(self._positions[chosen], counts)
        for layer, matrix in self.matrices.items():
            sums = np.add.reduceat(states[layer][pieces], np.cumsum(counts) - counts)
            matrix[self._tokens[chosen]] = (sums / counts[:, None].astype(np.float32)).clip(-_FLOAT16_MAX, _FLOAT16_MAX)


def _pool(states: np.ndarray, modes: list[str], mask: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Pool states [texts, time, width] in each of sentence-transformers' modes, side by side."""
    ranks = mask.cumsum(1)
    special = {
        "cls": mask & (ranks == 1),
        "lasttoken": mask & (ranks == ranks[:, -1:]),
        "weightedmean": counted * np.arange(1, mask.shape[1] + 1),
    }
    parts = []
    for mode in modes:
        if mode == "max":
            parts.append(states.max(1, where=counted[:, :, None], initial=np.finfo(np.float32).min))
            continue
        weights = special.get(mode, counted).astype(np.float32)
        total = weights.sum(1, keepdims=True).clip(min=1)
        parts.append((weights[:, None] @ states)[:, 0] / (np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total))
    return np.hstack(parts)
