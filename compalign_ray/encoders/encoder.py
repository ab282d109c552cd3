"""A frozen encoder: one pass over some texts gives their pooled vectors and their tokens' vectors, at any layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from compalign_ray.arrays import ranges
from compalign_ray.encoders.alignment import overlapping_pieces, reading, token_spans
from compalign_ray.encoders.files import EncoderFiles, Layers
from compalign_ray.encoders.layout import Layout
from compalign_ray.encoders.loading import within_memory
from compalign_ray.encoders.network import layer_states, load_body, load_head, pool
from compalign_ray.encoders.splitting import SplitTexts
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.windows import Batch, Windows
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.training.card_copy import CardCopy

_BATCH_PIECES = {"cpu": 1024, "cuda": 16384}  # the states of a larger batch fall out of the processor's cache
_FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Request:
    """One matrix to compute: `pooled` is float32 [texts, width], and `tokens` is float16 [all tokens, width].

    The last layer is pooled by the model's own modules. They were not trained for any other, which is averaged, and
    normalised if the model normalises. Several pooled layers lie side by side.
    """

    kind: Literal["pooled", "tokens"]
    layer: Layers = None


class Encoder:
    """An encoder that is loaded on a device, in float32 or bfloat16. Under tf32 its weights are float32.

    The device `auto` is this machine's card for as long as that works, and otherwise the CPU.
    """

    def __init__(self, files: EncoderFiles, precision: str = "float32", device: str = "cpu") -> None:
        if precision not in ("float32", "tf32", "bfloat16"):
            raise InputError(f"An encoder cannot run in {precision!r}. Choose float32, tf32 or bfloat16.")
        self.files = files
        self.tokenizer = Tokenizer(files)
        dtype = "bfloat16" if precision == "bfloat16" else "float32"
        transformer = load_body(files, dtype)
        with within_memory(files.source):
            self.transformer = transformer.to("cpu" if device == "auto" else device).eval()
        self._card_copy = CardCopy(self.transformer, precision, wanted=device == "auto")
        self.head = load_head(files)

    @property
    def uses_card(self) -> bool:
        """Whether its last pass ran on a card."""
        return self.transformer.device.type != "cpu" or self._card_copy.on_card is not None

    @torch.inference_mode()
    def encode(
        self,
        texts: Sequence[str],
        requests: Sequence[Request],
        tokens: Sequence[Sequence[str]] | None = None,
        prefix: str | None = None,
        max_length: int | None = None,
        reporter: Reporter = SILENT,
    ) -> list[np.ndarray]:
        """Return a matrix for each request. A request for tokens needs `tokens`, a list for each text.

        A pooled view always reads the raw text, so that it is the same whatever else is asked for.
        """
        layout = self.files.layout
        pooled_layers, token_layers = self._wanted_layers(requests)
        raw = texts if pooled_layers else []
        if not token_layers:
            tokens = []
            readings = []
        elif tokens is None:
            raise ValueError("A request for tokens needs the tokens of each text.")
        else:
            readings = [reading(text, row) for text, row in zip(texts, tokens, strict=True)]
        numbers = {text: number for number, text in enumerate(dict.fromkeys([*raw, *readings]))}

        split = self.tokenizer.split(list(numbers), prefix, max_length)
        windows = Windows(split, self.tokenizer.opening, self.tokenizer.closing, layout.limit)
        token_texts = np.repeat(np.array([numbers[text] for text in readings], np.int64), [len(row) for row in tokens])
        spans = token_spans(readings, tokens)

        def gather(transformer: Any, _: torch.device) -> tuple[_TokenVectors, _TextVectors]:
            token_vectors = _TokenVectors(token_layers, layout, windows, split, token_texts, spans)
            text_vectors = _TextVectors(pooled_layers, layout, windows, len(numbers))
            with reporter.stage("Encoding", int(windows.lengths.sum())) as report:
                done = 0
                for batch in windows.batches(_BATCH_PIECES[transformer.device.type], padded=layout.ignores_padding):
                    states = self._states(transformer, batch, pooled_layers | token_layers)
                    token_vectors.add(batch, states)
                    text_vectors.add(batch, states)
                    done += int(batch.mask.sum())
                    report(done)
            return token_vectors, text_vectors

        token_vectors, text_vectors = self._card_copy.run(gather)
        rows = [numbers[text] for text in raw]
        pooled = {layer: self._finish(text_vectors.mean(layer), layer)[rows] for layer in pooled_layers}
        matrices = []
        for request in requests:
            layers = self.files.layer_numbers(request.layer)
            if request.kind == "tokens":
                matrices.append(token_vectors.matrices[layers[0]])
            else:
                matrices.append(np.concatenate([pooled[layer] for layer in layers], axis=1))
        return matrices

    def word_table(
        self, words: Sequence[str], layer: int | None = None, prefix: str | None = None, reporter: Reporter = SILENT
    ) -> np.ndarray:
        """Return float32 [words, width]: the mean of each word's pieces, when the word is the whole text."""
        if prefix is None:
            prefix = self.files.prefix
        if not prefix.endswith(" "):  # RoBERTa and GPT-2 know a word by the space before it
            prefix += " "
        tokens = [[word] for word in words]
        (table,) = self.encode(words, [Request("tokens", layer)], tokens, prefix, reporter=reporter)
        return table.astype(np.float32)

    def _wanted_layers(self, requests: Sequence[Request]) -> tuple[set[int], set[int]]:
        """Return the layers to pool, and the layers to average onto tokens."""
        wanted: dict[str, set[int]] = {"pooled": set(), "tokens": set()}
        for request in requests:
            layers = self.files.layer_numbers(request.layer)
            if request.kind == "tokens" and len(layers) > 1:
                raise InputError(f"A token view of {self.files.source} takes one layer. Give each layer its own view.")
            wanted[request.kind].update(layers)
        return wanted["pooled"], wanted["tokens"]

    def _states(self, transformer: Any, batch: Batch, layers: set[int]) -> dict[int, Tensor]:
        ids = torch.from_numpy(batch.ids).to(transformer.device)
        mask = torch.from_numpy(batch.mask).to(transformer.device)
        with within_memory(self.files.source):
            states = layer_states(transformer, ids, mask, layers, self.files.layout.layers)
            states = {layer: matrix.float() for layer, matrix in states.items()}
        if not all(matrix.sum().isfinite() for matrix in states.values()):
            raise InputError(
                f"The encoder {self.files.source} gives values that are not numbers. Download or save it again, or "
                "choose another."
            )
        return states

    def _finish(self, vectors: Tensor, layer: int) -> np.ndarray:
        layout = self.files.layout
        if layer == layout.layers:
            vectors = self.head(vectors)
        elif any(kind == "Normalize" for kind, _ in layout.head):
            vectors = functional.normalize(vectors, dim=1)
        return vectors.numpy()


class _TextVectors:
    """Gathers the pooled vector of each distinct text. A window weighs as much as the pieces that it owns."""

    def __init__(self, layers: set[int], layout: Layout, windows: Windows, texts: int) -> None:
        self._windows = windows
        self._pools_prefix = layout.pools_prefix
        self._modes = {layer: layout.pooling if layer == layout.layers else ("mean",) for layer in layers}
        self._sums = {layer: torch.zeros(texts, layout.width * len(modes)) for layer, modes in self._modes.items()}
        self._weights = torch.zeros(texts, 1)

    def add(self, batch: Batch, states: dict[int, Tensor]) -> None:
        visible = batch.mask
        if not self._pools_prefix:
            visible = visible & ~batch.prompt
        mask = torch.from_numpy(visible)
        counted = torch.from_numpy(visible & batch.owned)
        texts = torch.from_numpy(self._windows.text[batch.windows])
        weights = counted.sum(dim=1, keepdim=True).float()
        self._weights.index_add_(0, texts, weights)
        for layer, modes in self._modes.items():
            device = states[layer].device
            vectors = pool(states[layer], modes, mask.to(device), counted.to(device))
            self._sums[layer].index_add_(0, texts, vectors.cpu() * weights)

    def mean(self, layer: int) -> Tensor:
        return self._sums[layer] / self._weights.clamp(min=1)


class _TokenVectors:
    """Gathers the mean of each token's pieces. A token that has none keeps its zeros."""

    def __init__(
        self,
        layers: set[int],
        layout: Layout,
        windows: Windows,
        split: SplitTexts,
        texts: np.ndarray,
        spans: np.ndarray,
    ) -> None:
        self.matrices = {layer: np.zeros((len(texts), layout.width), np.float16) for layer in layers}
        piece_texts = np.repeat(np.arange(len(split.lengths)), split.lengths)
        first, count = overlapping_pieces(texts, spans, piece_texts, split.spans)
        tokens = np.flatnonzero(count)
        window, position, count = windows.place(first[tokens], count[tokens])

        # These are sorted by window, so that a batch finds its tokens without a search.
        order = np.argsort(window, kind="stable")
        self._tokens = tokens[order]
        self._positions = position[order]
        self._counts = count[order]
        self._per_window = np.bincount(window, minlength=len(windows.text))
        self._window_starts = np.cumsum(self._per_window) - self._per_window

    def add(self, batch: Batch, states: dict[int, Tensor]) -> None:
        per_row = self._per_window[batch.windows]
        chosen = ranges(self._window_starts[batch.windows], per_row)
        counts = self._counts[chosen]
        row_starts = np.repeat(np.arange(len(per_row)) * batch.ids.shape[1], per_row)
        pieces = torch.from_numpy(ranges(row_starts + self._positions[chosen], counts))
        offsets = torch.from_numpy(np.cumsum(counts) - counts)
        for layer, matrix in self.matrices.items():
            # [windows * time, width]
            flat = states[layer].flatten(0, 1)
            means = functional.embedding_bag(pieces.to(flat.device), flat, offsets.to(flat.device), mode="mean")
            matrix[self._tokens[chosen]] = means.clamp(-_FLOAT16_MAX, _FLOAT16_MAX).half().cpu().numpy()
