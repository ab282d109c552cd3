"""Choose an ensemble's members and weights on dev: greedy selection with replacement (Caruana et al. 2004)."""

import numpy as np

from compalign_ray.tasks.mixing import Mixing

STEPS = 10
FOLDS = 5


def greedy_weights(mixing: Mixing, evidence: np.ndarray) -> np.ndarray:
    """Return each member's weight. `evidence` has the shape (members, seeds, examples, …).

    Each step adds the member that lowers the loss most, and the best step's mixture is kept. The paper selects by the
    task's own metric. The loss is used here because, on a dev split of some hundred rows, it is far less noisy.
    """
    counts = np.zeros(len(evidence))
    total = np.zeros_like(evidence[0])
    steps = []
    for step in range(1, STEPS + 1):
        losses = [mixing.loss((total + member) / step) for member in evidence]
        chosen = int(np.argmin(losses))
        counts[chosen] += 1
        total += evidence[chosen]
        steps.append((round(losses[chosen], 9), step, counts / step))
    return min(steps, key=lambda step: step[:2])[2]


def cross_fitted_weights(mixing: Mixing, evidence: np.ndarray) -> np.ndarray:
    """Return weights of the shape (members, examples), each example's chosen without it or the rest of its fold."""
    examples = evidence.shape[2]
    folds = np.random.default_rng(0).permutation(examples) % FOLDS
    weights = np.empty((len(evidence), examples))
    for fold in np.unique(folds):
        others = (folds != fold) | (examples == 1)
        weights[:, folds == fold] = greedy_weights(mixing, evidence[:, :, others])[:, None]
    return weights
