"""A beam search for binary trees: join two neighbours at each step, in many sentences at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from compalign_ray.arrays import ranges

GROUP = 16
"""Sentences of like length are padded together, this many at a time."""
Compose = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From left and right vectors, (…, d), to their parents' vectors and scores."""


@torch.no_grad()
def best_merges(
    leaves: Tensor, lengths: np.ndarray, compose: Compose, bonus: np.ndarray, beam: int
) -> list[np.ndarray]:
    """For each sentence, its merges in order: (length − 1, 3), each with its start, middle and end.

    All is on the host. `bonus` is (sentences, longest + 1, longest + 1), and is added to the score of
    the span from a start to an end.
    """
    order, starts, merges = np.argsort(-lengths, kind="stable"), np.cumsum(lengths) - lengths, dict[int, np.ndarray]()
    for group in np.split(order, range(GROUP, len(order), GROUP)):
        group_lengths = lengths[group]
        tokens = np.zeros((len(group), group_lengths[0]), np.int64)
        tokens[np.arange(group_lengths[0]) < group_lengths[:, None]] = ranges(starts[group], group_lengths)
        inside = np.where(
            np.arange(group_lengths[0] + 1) <= group_lengths[:, None, None],
            bonus[group, : group_lengths[0] + 1, : group_lengths[0] + 1],
            -np.inf,
        )
        padded = leaves[torch.from_numpy(tokens)]
        merges |= dict(zip(group.tolist(), _search(padded, group_lengths, compose, inside, beam), strict=True))
    return [merges[sentence] for sentence in range(len(lengths))]


def _search(leaves: Tensor, lengths: np.ndarray, compose: Compose, bonus: np.ndarray, beam: int) -> list[np.ndarray]:
    """The longest sentence comes first. Arrays are (unfinished sentences, hypotheses, …)."""
    count, longest = len(lengths), lengths[0]
    vectors, cuts = leaves.unsqueeze(1), np.tile(np.arange(longest + 1), (count, 1, 1))
    totals, keys, made = np.zeros((count, 1)), np.zeros((count, 1), np.int64), np.zeros((count, 1, 0, 3), np.int64)
    span_keys, finished = np.random.default_rng(0).integers(2**50, size=bonus.shape[1:]), list[np.ndarray]()
    for step in range(longest):
        going = int((lengths - 1 > step).sum())
        finished = [*made[going:, 0], *finished]
        if not going:
            break
        vectors, cuts, totals, keys, made = vectors[:going], cuts[:going], totals[:going], keys[:going], made[:going]
        rows, spans = np.arange(going)[:, None], (cuts[..., :-2], cuts[..., 2:])
        parents, scores = compose(vectors[:, :, :-1], vectors[:, :, 1:])
        gains = scores.nan_to_num().numpy() + bonus[rows[..., None], *spans]
        totals, keys = (
            (old[..., None] + new).reshape(going, -1) for old, new in ((totals, gains), (keys, span_keys[spans]))
        )
        if beam > 1:  # the same merges in another order are the same hypothesis
            by_key = np.lexsort((-totals, keys))
            repeated = np.diff(keys[rows, by_key], prepend=-1) == 0
            totals[rows, by_key] = np.where(repeated, -np.inf, totals[rows, by_key])
        best = np.argsort(-totals, axis=1, kind="stable")[:, :beam]
        source, place = np.divmod(best, gains.shape[2])
        totals, keys, at = totals[rows, best], keys[rows, best], (rows[..., None], source[..., None])
        made = np.concatenate([made[rows, source], cuts[*at, place[..., None] + np.arange(3)][:, :, None]], axis=2)
        # The parent takes its left child's place, and all that follows moves up by one.
        kept = np.arange(cuts.shape[2] - 1) + (np.arange(cuts.shape[2] - 1) > place[..., None])
        cuts, vectors = cuts[*at, kept], vectors[*at, kept[..., :-1]]
        vectors[rows, np.arange(best.shape[1]), place] = parents[rows, source, place]
    return finished
