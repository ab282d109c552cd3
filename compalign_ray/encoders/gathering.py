"""One pass of an encoder over texts of any length: cut them into windows, and gather what each window gives.

It needs only numpy, so the encoder itself may run on torch or on ONNX Runtime.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.encoders.alignment import overlapping_pieces, reading, token_spans
from compalign_ray.encoders.splitting import SplitTexts
from compalign_ray.encoders.windows import WindowBatch, Windows
from compalign_ray.progress import SILENT, Reporter

POOLED = "pooled"
Arrays = dict[str, np.ndarray]


class WindowInputs(NamedTuple):
    """What an encoder is given for a batch of windows. The first four are [windows, time]."""

    ids: np.ndarray
    mask: np.ndarray
    visible: np.ndarray
    """Marks the pieces among which pooling finds the first and the last."""
    counted: np.ndarray
    """Marks the pieces over which pooling takes its sums and maxima."""
    pieces: np.ndarray
    """The pieces of each token, end to end, as places in the flattened batch."""
    owners: np.ndarray
    """The token that each of `pieces` belongs to."""
    counts: np.ndarray
    """The number of each token's pieces."""


def output_name(kind: str, layer: int) -> str:
    """Name an encoder's output of the kind `pooled`, with a row for each window, or `tokens`, with one for a token."""
    return f"{kind}_{layer}"


@dataclass(frozen=True)
class PassSettings:
    """What a pass has to know of its encoder."""

    limit: int
    pools_prefix: bool
    ignores_padding: bool
    widths: Mapping[str, int]
    """The width of each of the encoder's outputs, by its `output_name`."""


class EncoderPass:
    """Computes some matrices of some texts. A text that occurs twice is read once.

    Args:
        wanted: The kind and the layers of each matrix.
        texts: What a pooled matrix reads, so that it is the same whatever else is wanted.
        tokens: The tokens of each text, if a matrix of tokens is wanted.
        split: Cuts texts into the encoder's pieces.
        special: The special pieces that open a window, and those that close it.
    """

    def __init__(
        self,
        wanted: Sequence[tuple[str, Sequence[int]]],
        texts: Sequence[str],
        tokens: Sequence[Sequence[str]] | None,
        split: Callable[[list[str]], SplitTexts],
        special: tuple[np.ndarray, np.ndarray],
        settings: PassSettings,
    ) -> None:
        self._settings = settings
        self._wanted = [[output_name(kind, layer) for layer in layers] for kind, layers in wanted]
        self._pooled = [name for name in settings.widths if name.startswith(POOLED)]
        self._by_token = {name for names in self._wanted for name in names if name not in self._pooled}
        raw = texts if any(kind == POOLED for kind, _ in wanted) else []
        if not self._by_token:
            texts, tokens = [], []
        elif tokens is None:
            raise ValueError("A request for tokens needs the tokens of each text.")
        readings = [reading(text, row) for text, row in zip(texts, tokens, strict=True)]
        numbers = {text: number for number, text in enumerate(dict.fromkeys([*raw, *readings]))}
        self._rows = [numbers[text] for text in raw]
        self._text_count = len(numbers)

        pieces = split(list(numbers))
        self._windows = Windows(pieces, *special, settings.limit)
        token_texts = np.repeat(np.array([numbers[text] for text in readings], np.int64), [len(row) for row in tokens])
        self._places = _TokenPlaces(self._windows, pieces, token_texts, token_spans(readings, tokens))

    def gather(self, read: Callable[[WindowInputs], Arrays], batch_pieces: int, reporter: Reporter = SILENT) -> Arrays:
        """Run `read` on every window, and return each output for each distinct text or for each token.

        A window weighs as much as the pieces that it owns. A token that has no piece keeps its zeros.
        """
        widths = self._settings.widths
        sums = {name: np.zeros((self._text_count, widths[name]), np.float32) for name in self._pooled}
        by_token = {name: np.zeros((self._places.count, widths[name]), np.float16) for name in self._by_token}
        totals = np.zeros((self._text_count, 1), np.float32)
        with reporter.stage("Encoding", int(self._windows.lengths.sum())) as report:
            done = 0
            for batch in self._windows.batches(batch_pieces, padded=self._settings.ignores_padding):
                visible = batch.mask if self._settings.pools_prefix else batch.mask & ~batch.prompt
                counted = visible & batch.owned
                tokens, pieces, counts = self._places.within(batch)
                owners = np.repeat(np.arange(len(counts)), counts)
                outputs = read(WindowInputs(batch.ids, batch.mask, visible, counted, pieces, owners, counts))
                texts = self._windows.text[batch.windows]
                weights = counted.sum(1, keepdims=True, dtype=np.float32)
                np.add.at(totals, texts, weights)
                for name, matrix in sums.items():
                    _add_rows(matrix, texts, outputs[name] * weights)
                for name in by_token:
                    by_token[name][tokens] = outputs[name]
                done += int(batch.mask.sum())
                report(done)
        return {name: matrix / totals.clip(min=1) for name, matrix in sums.items()} | by_token

    def matrices(self, gathered: Arrays, finish: Callable[[Arrays], Arrays]) -> list[np.ndarray]:
        """Return the wanted matrices. `finish` applies to the pooled outputs whatever follows the pooling."""
        if self._pooled:
            finished = finish({name: gathered[name] for name in self._pooled})
            gathered = gathered | {name: matrix[self._rows] for name, matrix in finished.items()}
        groups = ([gathered[name] for name in names] for names in self._wanted)
        return [np.hstack(group) if len(group) > 1 else group[0] for group in groups]


def _add_rows(matrix: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Add values to rows that may repeat. On a flat array, `add.at` is many times as fast."""
    width = matrix.shape[1]
    np.add.at(matrix.ravel(), (rows[:, None] * width + np.arange(width)).ravel(), values.ravel())


class _TokenPlaces:
    """The window from which each token takes its vector, and the token's pieces there."""

    def __init__(self, windows: Windows, split: SplitTexts, texts: np.ndarray, spans: np.ndarray) -> None:
        self.count = len(texts)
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

    def within(self, batch: WindowBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a batch's tokens, the places of their pieces in the flattened batch, and how many each has."""
        per_row = self._per_window[batch.windows]
        chosen = ranges(self._window_starts[batch.windows], per_row)
        counts = self._counts[chosen]
        row_starts = np.repeat(np.arange(len(per_row)) * batch.ids.shape[1], per_row)
        return self._tokens[chosen], ranges(row_starts + self._positions[chosen], counts), counts
