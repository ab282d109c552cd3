"""The tokens of some examples, as flat arrays."""

from dataclasses import dataclass

import numpy as np

RESERVED_WORDS = ("", ".")
"""Every vocabulary starts with these: the word that stands for an empty text, and the pair separator."""
BLANK = 0
PERIOD = 1


@dataclass(frozen=True)
class Tokens:
    tokens: np.ndarray
    """(tokens,) vocabulary ids, text after text. A pair's second text follows its first."""
    lengths: np.ndarray
    """(examples, 1 or 2) each at least 1."""

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths).reshape(self.lengths.shape) - self.lengths

    def texts_of(self, examples: np.ndarray) -> np.ndarray:
        """Return the numbers of some examples' texts. A pair has two."""
        sides = self.lengths.shape[1]
        return (examples[:, None] * sides + np.arange(sides)).ravel()
