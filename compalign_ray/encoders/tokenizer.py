"""Cut texts into an encoder's pieces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import normalizers

from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.encoders.loading import load_tokenizer
from compalign_ray.errors import InputError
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


class Tokenizer:
    """An encoder's tokenizer. Wherever a prefix is None, the encoder's default is used."""

    def __init__(self, files: EncoderFiles) -> None:
        self.files = files
        self._backend = load_tokenizer(files.folder / files.layout.transformer, files.source)
        if files.layout.lowercases:
            steps = [normalizers.Lowercase(), self._backend.normalizer]
            self._backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        probe = self._backend.encode("a")
        own = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self.opening = np.array(probe.ids[: own[0]], np.int32)
        """The special pieces that come before a text."""
        self.closing = np.array(probe.ids[own[-1] + 1 :], np.int32)
        """The special pieces that come after a text."""

    def split(self, texts: Sequence[str], prefix: str | None = None, max_length: int | None = None) -> SplitTexts:
        """Split texts of any length. `max_length` cuts them, and counts the special pieces and the prefix."""
        prefix = self._checked_prefix(prefix, max_length, is_pair=False)
        kept = None if max_length is None else max_length - len(self.opening) - len(self.closing)
        ids, spans, lengths = [], [], []
        for encoding in self._encode([_valid(prefix + text) for text in texts], add_special_tokens=False):
            ids.append(np.array(encoding.ids[:kept], np.int32))
            spans.append(np.fromiter(chain.from_iterable(encoding.offsets[:kept]), np.int32))
            lengths.append(len(ids[-1]))
        all_spans = _joined(spans).reshape(-1, 2) - len(prefix)
        text_of_piece = np.repeat(np.arange(len(texts)), lengths)
        in_prefix = (all_spans[:, 0] < 0) & (all_spans[:, 1] <= 0)
        prefix_lengths = np.bincount(text_of_piece[in_prefix], minlength=len(texts))
        return SplitTexts(_joined(ids), all_spans, np.array(lengths, np.int64), prefix_lengths)

    def pieces(
        self,
        texts: Sequence[str],
        second_texts: Sequence[str] | None = None,
        prefix: str | None = None,
        max_length: int | None = None,
    ) -> Pieces:
        """Make a network's inputs, cut at `max_length` or at the encoder's limit. A pair loses from its longer text."""
        prefix = self._checked_prefix(prefix, max_length, is_pair=second_texts is not None)
        inputs: list[Any] = [_valid(prefix + text) for text in texts]
        if second_texts is not None:
            inputs = list(zip(inputs, map(_valid, second_texts), strict=True))
        limit = self.files.layout.limit
        ids, type_ids = [], []
        self._backend.enable_truncation(min(max_length or limit, limit))
        try:
            for encoding in self._encode(inputs, add_special_tokens=True):
                # GPT-2 has no special pieces, and a network cannot read an empty text.
                ids.append(np.array(encoding.ids or [0], np.int32))
                type_ids.append(np.array(encoding.type_ids or [0], np.int32))
        finally:
            self._backend.no_truncation()
        lengths = np.array([len(row) for row in ids], np.int32)
        return Pieces(_joined(ids), _joined(type_ids) if self.files.layout.uses_type_ids else None, lengths)

    def words(self, count: int) -> list[str]:
        """Return the first `count` pieces that are words by themselves. Most vocabularies are in order of frequency."""
        pieces = self._backend.decode_batch([[number] for number in range(self._backend.get_vocab_size())])
        return list(dict.fromkeys(word for piece in pieces if (word := piece.strip()).isalpha()))[:count]

    def _encode(self, inputs: list[Any], add_special_tokens: bool) -> Iterator[Any]:
        for start in range(0, len(inputs), _TEXTS_AT_ONCE):
            chunk = inputs[start : start + _TEXTS_AT_ONCE]
            yield from self._backend.encode_batch(chunk, add_special_tokens=add_special_tokens)

    def _checked_prefix(self, prefix: str | None, max_length: int | None, is_pair: bool) -> str:
        """Return the prefix to use, once it is known to leave room for a piece of each text."""
        if prefix is None:
            prefix = self.files.prefix
        least = len(self._backend.encode(_valid(prefix), add_special_tokens=False))
        least += self._backend.num_special_tokens_to_add(is_pair) + (2 if is_pair else 1)
        if least > self.files.layout.limit:
            raise InputError(
                f"The prefix fills the {self.files.layout.limit} pieces that the encoder {self.files.source} can read. "
                "Shorten `prefix`."
            )
        if max_length is not None and max_length < least:
            raise InputError(
                f"`max_length: {max_length}` leaves the encoder {self.files.source} no room for text beside its "
                f"special pieces and prefix. Raise it to {least} or more."
            )
        return prefix


def _valid(text: str) -> str:
    """Replace each lone surrogate, which the tokenizer refuses, with a question mark."""
    return text.encode(errors="replace").decode()


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *arrays])
