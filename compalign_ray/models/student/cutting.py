"""Cut texts into the student's pieces. ONNX exports carry this module, so it needs only numpy and `tokenizers`."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

NO_PIECE = 0
"""The table's row of zeros. It stands for a piece that the table lacks, for an empty text, and beyond a text's ends."""
MAX_PIECES = 2048
"""The student reads so many of a text's first pieces."""
_MAX_CHARACTERS = 16 * MAX_PIECES
_REMEMBERED_WORDS = 200_000
_LONGEST_REMEMBERED = 40


class Cutter(dict[str, tuple[int, ...]]):
    """Maps a word to its rows in the table. The tokenizer sees a word only once, which is what makes this fast."""

    def __init__(self, tokenizer: str, pieces: Sequence[int]) -> None:
        """`tokenizer` is its JSON, and `pieces` has its id for each row of the table after NO_PIECE."""
        from tokenizers import Tokenizer  # an export imports this module also if its model has no use for that

        self.tokenizer = Tokenizer.from_str(tokenizer)
        self.rows = {piece: row for row, piece in enumerate(pieces, NO_PIECE + 1)}

    def __missing__(self, word: str) -> tuple[int, ...]:
        # RoBERTa and GPT-2 know a word by the space before it. No tokenizer takes a lone surrogate.
        pieces = self.tokenizer.encode(f" {word.encode(errors='replace').decode()}", add_special_tokens=False).ids
        rows = tuple(self.rows.get(piece, NO_PIECE) for piece in pieces)
        if len(self) < _REMEMBERED_WORDS and len(word) <= _LONGEST_REMEMBERED:
            self[word] = rows
        return rows

    def cut(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the texts' pieces, end to end, and how many each text has."""
        words = (map(self.__getitem__, text[:_MAX_CHARACTERS].split()) for text in texts)
        rows = [list(chain.from_iterable(pieces))[:MAX_PIECES] or [NO_PIECE] for pieces in words]
        return np.fromiter(chain.from_iterable(rows), np.int64), np.fromiter(map(len, rows), np.int64)

    def words(self) -> list[str]:
        """Return the table's pieces that are words by themselves."""
        pieces = self.tokenizer.decode_batch([[piece] for piece in self.rows])
        return [word for piece in pieces if (word := piece.strip()).isalpha()]
