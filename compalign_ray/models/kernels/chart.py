"""The CKY chart of a binary PCFG."""

import numpy as np
from numpy import ndarray

from compalign_ray.models.kernels.compiling import compiled


@compiled()
def viterbi(words: ndarray, rules: ndarray, log_p: ndarray) -> ndarray:
    """Return the chart, (start, end, symbol), of the log probability of the best tree there.

    `words`, (tokens, symbols), says which symbols each token can be, and `rules` are in the order of their left child.
    """
    length, symbols = words.shape
    chart = np.full((length + 1, length + 1, symbols), -np.inf, np.float32)
    firsts = np.searchsorted(rules[:, 1], np.arange(symbols + 1))
    # Where a symbol that starts here can end at most, and where one that ends here can start at least.
    reach = np.zeros((length + 1, symbols), np.int64)
    origin = np.full((length + 1, symbols), length, np.int64)
    for width in range(1, length + 1):
        for start in range(length - width + 1):
            end = start + width
            cell = chart[start, end]
            if width == 1:
                cell[:] = np.where(words[start], 0, -np.inf)
            for left in range(symbols):
                if reach[start, left]:
                    for rule in range(firsts[left], firsts[left + 1]):
                        parent, right = rules[rule, 0], rules[rule, 2]
                        for middle in range(max(start + 1, origin[end, right]), reach[start, left] + 1):
                            score = chart[start, middle, left] + chart[middle, end, right] + log_p[rule]
                            cell[parent] = max(cell[parent], score)
            for symbol in range(symbols):
                if cell[symbol] > -np.inf:
                    reach[start, symbol], origin[end, symbol] = end, start
    return chart
