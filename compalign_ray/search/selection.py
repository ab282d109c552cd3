"""Choose an ensemble's members and weights on held-out rows. `benchmarks/choosing.py` measures the rule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from compalign_ray.tasks.mixing import Mixing

STEPS = 10
FOLDS = 5
PRIOR_ROWS = 100
"""The weights that were chosen out of fold count for as much as this many dev rows."""
CLEAR_LEAD = 2.0
"""One cell replaces the mixture if its dev loss is lower by this many standard errors."""
BATCHES = 20


@dataclass(frozen=True)
class Selection:
    weights: np.ndarray
    """(members,)"""
    held_out: np.ndarray
    """(members, dev examples): for each example, weights that were chosen without it."""


def select(mixing: Mixing, dev: np.ndarray, out_of_fold: Mapping[int, np.ndarray]) -> Selection:
    """Weigh the members. `dev` is their evidence, of the shape (members, seeds, examples, …).

    `out_of_fold` has train's evidence for the members that were cross-validated, by their number. Those rows are far
    more than dev's, and no epoch or setting of a network was picked on them, so they give the weights to start from.
    """
    weights = greedy_weights(mixing, dev)
    held_out = cross_fitted_weights(mixing, dev)
    if out_of_fold:
        prior = np.zeros(len(dev))
        prior[list(out_of_fold)] = greedy_weights(mixing, np.array(list(out_of_fold.values())))
        share = PRIOR_ROWS / (PRIOR_ROWS + dev.shape[2])
        weights = share * prior + (1 - share) * weights
        held_out = share * prior[:, None] + (1 - share) * held_out
    mixture = np.einsum("me,mse...->se...", held_out, dev)
    leads = [_lead(mixing, member, mixture) for member in dev]
    if np.count_nonzero(weights) > 1 and max(leads) > CLEAR_LEAD:
        clear = [number for number, lead in enumerate(leads) if lead > CLEAR_LEAD]
        weights = np.eye(len(dev))[min(clear, key=lambda number: mixing.loss(dev[number]))]
    if np.count_nonzero(weights) == 1:  # it is that cell, and has its dev score
        held_out = np.broadcast_to(weights[:, None], held_out.shape)
    return Selection(weights, held_out)


def _lead(mixing: Mixing, member: np.ndarray, mixture: np.ndarray) -> float:
    """Return by how many standard errors the member's loss is the lower one. The error comes from batch means."""
    if member.shape[1] < BATCHES:
        return 0.0
    gains = np.array(
        [mixing.loss(mixture[:, first::BATCHES]) - mixing.loss(member[:, first::BATCHES]) for first in range(BATCHES)]
    )
    error = gains.std(ddof=1) / math.sqrt(BATCHES)
    return float(gains.mean() / error) if error else 0.0


def greedy_weights(mixing: Mixing, evidence: np.ndarray) -> np.ndarray:
    """Return each member's weight, by greedy selection with replacement (Caruana et al. 2004).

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
