"""Cut sentences of any length into the pieces that a tagger's encoder is trained on."""

from collections.abc import Sequence

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.encoders.alignment import overlapping_pieces, reading, token_spans
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.windows import Windows
from compalign_ray.models.pieces import TokenPieces

_PIECES_AT_ONCE = 65_536


def token_pieces(
    tokenizer: Tokenizer, texts: Sequence[str], tokens: Sequence[Sequence[str]], prefix: str
) -> TokenPieces:
    """Cover each text with windows, as a frozen encoder does, and find each of its tokens in one of them."""
    readings = [reading(text, row) for text, row in zip(texts, tokens, strict=True)]
    split = tokenizer.split(readings, prefix)
    windows = Windows(split, tokenizer.opening, tokenizer.closing, tokenizer.files.layout.limit)
    # GPT-2 has no special pieces, and a network cannot read an empty window.
    lengths = windows.lengths.clip(min=1)
    ids = np.zeros(lengths.sum(), np.int32)
    starts = np.cumsum(lengths) - lengths
    for batch in windows.batches(_PIECES_AT_ONCE):
        ids[ranges(starts[batch.windows], lengths[batch.windows])] = batch.ids[batch.mask]

    numbers = np.arange(len(texts))
    token_counts = np.array([*map(len, tokens)])
    sentences = numbers.repeat(token_counts)
    first, count = overlapping_pieces(
        sentences, token_spans(readings, tokens), numbers.repeat(split.lengths), split.spans
    )
    found = count > 0
    places = np.zeros((3, len(sentences)), np.int32)
    places[:, found] = windows.place(first[found], count[found])
    window_counts = np.bincount(windows.text)
    places[0, found] -= (np.cumsum(window_counts) - window_counts)[sentences[found]]
    return TokenPieces(ids, None, lengths.astype(np.int32), window_counts, token_counts, *places)
