"""Cut texts with a `tokenizers.Tokenizer`. An ONNX export carries this file, so it imports little."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from compalign_ray.models.pieces import Pieces

_TEXTS_AT_ONCE = 1024  # the tokenizer's own objects take far more memory than arrays


@dataclass(frozen=True)
class SplitTexts:
    """The pieces of whole texts, end to end: each text's prefix and then the text, with no special pieces."""

    ids: np.ndarray
    spans: np.ndarray
    """[pieces, 2]: the characters of its text that each piece covers. Those of the prefix end at 0 or before."""
    lengths: np.ndarray
    prefix_lengths: np.ndarray


def special_pieces(backend: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the special pieces that come before a text, and those that come after it."""
    probe = backend.encode("a")
    of_text = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
    return np.array(probe.ids[: of_text[0]], np.int32), np.array(probe.ids[of_text[-1] + 1 :], np.int32)


def split_texts(
    backend: Any, texts: Sequence[str], prefix: str, max_length: int | None, keep_end: float = 0.0
) -> SplitTexts:
    """Split texts of any length. `max_length` cuts them, and counts the special pieces and the prefix.

    Of the pieces that a text then keeps, the share `keep_end` is from its end, and the others are from its start.
    """
    room = None if max_length is None else max_length - sum(map(len, special_pieces(backend)))
    ids, spans, lengths = [], [], []
    for encoding in _encode(backend, [valid_text(prefix + text) for text in texts], add_special_tokens=False):
        offsets = _offsets(encoding)
        kept = _kept(offsets, len(prefix), room, keep_end)
        ids.append(np.array(encoding.ids, np.int32)[kept])
        spans.append(offsets[kept].ravel())
        lengths.append(len(ids[-1]))
    all_spans = _joined(spans).reshape(-1, 2) - len(prefix)
    text_of_piece = np.repeat(np.arange(len(texts)), lengths)
    prefix_lengths = np.bincount(text_of_piece[_in_prefix(all_spans)], minlength=len(texts))
    return SplitTexts(_joined(ids), all_spans, np.array(lengths, np.int64), prefix_lengths)


def cut_texts(
    backend: Any,
    texts: Sequence[str],
    second_texts: Sequence[str] | None,
    prefix: str,
    limit: int,
    keep_end: float = 0.0,
) -> Pieces:
    """Make a network's inputs of at most `limit` pieces. A pair loses from its longer text.

    `keep_end` is as in `split_texts`.
    """
    inputs: list[Any] = [valid_text(prefix + text) for text in texts]
    if second_texts is not None:
        inputs = list(zip(inputs, map(valid_text, second_texts), strict=True))
    ids, type_ids, sides = [], [], []
    backend.enable_truncation(limit)
    try:
        for encoding in _encode(backend, inputs, add_special_tokens=True):
            # GPT-2 has no special pieces, and a network cannot read an empty text.
            ids.append(np.array(encoding.ids or [0], np.int32))
            type_ids.append(np.array(encoding.type_ids or [0], np.int32))
            if keep_end:
                sides.append(np.array(encoding.sequence_ids))
    finally:
        backend.no_truncation()
    if keep_end:
        _put_in_ends(backend, ids, [row == 0 for row in sides], texts, prefix, keep_end)
        if second_texts is not None:
            _put_in_ends(backend, ids, [row == 1 for row in sides], second_texts, "", keep_end)
    return Pieces(_joined(ids), _joined(type_ids), np.array([len(row) for row in ids], np.int32))


def _put_in_ends(
    backend: Any, rows: list[np.ndarray], places: list[np.ndarray], texts: Sequence[str], prefix: str, keep_end: float
) -> None:
    """Fill each text's places in its row anew, with pieces from both of its ends."""
    encodings = _encode(backend, [valid_text(prefix + text) for text in texts], add_special_tokens=False)
    for row, of_text, encoding in zip(rows, places, encodings, strict=True):
        kept = _kept(_offsets(encoding), len(prefix), int(of_text.sum()), keep_end)
        row[np.flatnonzero(of_text)] = np.array(encoding.ids, np.int32)[kept]


def _offsets(encoding: Any) -> np.ndarray:
    return np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)


def _in_prefix(spans: np.ndarray) -> np.ndarray:
    """Mark the pieces of the prefix, given spans that count from the text's own start."""
    return (spans[:, 0] < 0) & (spans[:, 1] <= 0)


def _kept(offsets: np.ndarray, prefix_size: int, room: int | None, keep_end: float) -> np.ndarray:
    """Return the places of the pieces that a text keeps. Those of the prefix come first, and always stay."""
    places = np.arange(len(offsets))
    if room is None or len(places) <= room:
        return places
    in_prefix = int(_in_prefix(offsets - prefix_size).sum())
    from_end = round(keep_end * max(room - in_prefix, 0))
    return np.concatenate([places[: room - from_end], places[len(places) - from_end :]])


def valid_text(text: str) -> str:
    """Replace each lone surrogate, which the tokenizer refuses, with a question mark."""
    return text.encode(errors="replace").decode()


def _encode(backend: Any, inputs: list[Any], add_special_tokens: bool) -> Iterator[Any]:
    for start in range(0, len(inputs), _TEXTS_AT_ONCE):
        yield from backend.encode_batch(inputs[start : start + _TEXTS_AT_ONCE], add_special_tokens=add_special_tokens)


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *arrays])
