"""Seeded, stratified choices of rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def stratified(labels: Sequence[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of `count` rows with the classes in proportion, and one of each before any has two."""
    classes = np.unique(np.array(labels, object), return_inverse=True)[1]
    turn = np.empty(len(classes))
    for label in range(classes.max() + 1):
        rows = rng.permutation(np.flatnonzero(classes == label))
        turn[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
        turn[rows[0]] = 0
    mask = np.zeros(len(classes), bool)
    mask[np.argsort(turn, kind="stable")[:count]] = True
    return mask


def hold_out(labels: Sequence[str], groups: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of about `share` of each class. A group stays whole, and a class's last group stays behind."""
    classes = np.unique(np.array(labels, object), return_inverse=True)[1]
    left = np.bincount(classes)
    wanted = np.maximum(left * share, 1.0)
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    order = list(members.values())
    mask = np.zeros(len(classes), bool)
    for insist in (False, True):
        for rows in (order[i] for i in rng.permutation(len(order))):
            sizes = np.bincount(classes[rows], minlength=len(left))
            closer = np.square(wanted - sizes).sum() < np.square(wanted).sum()
            if (closer or insist) and (sizes < left).all():
                mask[rows], wanted, left = True, wanted - sizes, left - sizes
                if insist:  # every group is too large, so one of them has to do
                    break
        if mask.any():
            break
    return mask


def related(*keys: Sequence[object]) -> np.ndarray:
    """A group number for each row. Rows that share a value of any key, other than "", are in one group."""
    parents = list(range(len(keys[0])))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    for key in keys:
        first: dict[object, int] = {}
        for row, value in enumerate(key):
            if value != "":
                parents[root(row)] = root(first.setdefault(value, row))
    return np.array([root(row) for row in range(len(parents))])
