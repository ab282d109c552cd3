"""Choose on dev the logit from which each of several labels is predicted."""

import numpy as np

CANDIDATES = np.arange(-160, 161) / 20
MIN_EXAMPLES = 20
"""A label needs this many dev examples to get a threshold of its own."""


def choose_thresholds(labels: np.ndarray, logits: np.ndarray, metric: str) -> np.ndarray:
    """Return a threshold for each label, given a mask and logits of the shape (examples, labels).

    Under micro-F1 all labels share the best one. Under macro-F1, only those too rare to choose their own do.
    """
    # Each is (labels, candidates).
    found = _counts_from(logits, np.ones_like(labels))
    right = _counts_from(logits, labels)
    true = labels.sum(0)[:, None]
    if metric == "micro-f1":
        return np.full(len(true), _best(2 * right.sum(0) / np.maximum(found.sum(0) + true.sum(), 1)))
    f1 = 2 * right / np.maximum(found + true, 1)
    shared = _best(f1.sum(0) / np.maximum((found + true > 0).sum(0), 1))
    return np.array(
        [_best(label_f1) if count >= MIN_EXAMPLES else shared for label_f1, (count,) in zip(f1, true, strict=True)]
    )


def _counts_from(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Count, for each label and candidate, the masked logits that reach the candidate."""
    bins = len(CANDIDATES) + 1
    places = np.searchsorted(CANDIDATES, logits[mask], side="right") + bins * mask.nonzero()[1]
    counts = np.bincount(places, minlength=bins * logits.shape[1]).reshape(-1, bins)
    return counts[:, :0:-1].cumsum(1)[:, ::-1]


def _best(scores: np.ndarray) -> float:
    """Return the candidate with the highest score. Of several, the one nearest to a probability of one half wins."""
    best = CANDIDATES[scores == scores.max()]
    return float(best[np.abs(best).argmin()])
