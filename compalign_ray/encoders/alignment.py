"""Match a study's tokens, which come without offsets, to an encoder's pieces."""

from collections.abc import Sequence

import numpy as np


def reading(text: str, tokens: Sequence[str]) -> str:
    """Return the text itself if the tokens tile it, up to whitespace and case, and otherwise the tokens with spaces."""
    of_text = "".join(text.split())
    of_tokens = "".join("".join(tokens).split())
    if len(of_text) == len(of_tokens) and of_text.lower() == of_tokens.lower():
        return text
    return " ".join(tokens)


def token_spans(readings: Sequence[str], tokens: Sequence[Sequence[str]]) -> np.ndarray:
    """Return [tokens, 2]: where each token starts and ends in its text's reading. A blank token has (0, 0)."""
    characters = np.frombuffer("".join(readings).encode("utf-32-le", "surrogatepass"), "<U1")
    visible = np.flatnonzero(~np.strings.isspace(characters))
    sizes = np.array([len("".join(token.split())) for row in tokens for token in row], np.int64)
    ends = np.cumsum(sizes)

    text_lengths = np.array([len(text) for text in readings], np.int64)
    text_starts = np.repeat(np.cumsum(text_lengths) - text_lengths, [len(row) for row in tokens])
    spans = np.zeros((len(sizes), 2), np.int64)
    filled = sizes > 0
    spans[filled, 0] = visible[(ends - sizes)[filled]] - text_starts[filled]
    spans[filled, 1] = visible[ends[filled] - 1] + 1 - text_starts[filled]
    return spans


def overlapping_pieces(
    token_texts: np.ndarray, token_spans: np.ndarray, piece_texts: np.ndarray, piece_spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first piece that shares a character with each token, and how many do.

    Tokens and pieces each come with the number of their text. Pieces are in order, and one may serve several tokens.
    """
    # Texts are laid so far apart on one line that a single search serves them all.
    piece_starts, piece_ends = np.maximum.accumulate((piece_texts[:, None] << 32) + piece_spans.clip(min=0)).T
    token_starts, token_ends = ((token_texts[:, None] << 32) + token_spans).T
    first = np.searchsorted(piece_ends, token_starts, side="right")
    stop = np.searchsorted(piece_starts, token_ends, side="left")
    return first, np.maximum(stop - first, 0)
