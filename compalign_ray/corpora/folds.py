"""Deal a table's rows into folds, stratified and with groups kept whole."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from compalign_ray.corpora.splitting import hold_out

UNTESTED = -1
"""The fold of a row that every fold trains on."""


@dataclass(frozen=True)
class Folds:
    count: int
    of_row: np.ndarray
    """Each row's fold, from 0."""
    lent: np.ndarray
    """Whether a row serves as dev for the folds just before its own."""
    lenders: int
    """The number of folds from which each takes its dev rows."""

    @property
    def blocks(self) -> np.ndarray:
        """A number for each row. Rows with the same number are in the same split, whichever fold is tested."""
        return 2 * self.of_row + self.lent

    def split_names(self, fold: int) -> np.ndarray:
        """Name each row's split while `fold` is tested."""
        lending = np.isin(self.of_row, (fold + 1 + np.arange(self.lenders)) % self.count)
        return np.select([self.of_row == fold, lending & self.lent], ["test", "dev"], "train")


def draw_folds(
    strata: Sequence[str],
    groups: np.ndarray,
    classes: Sequence[Iterable[str]],
    count: int,
    dev_share: float,
    rng: np.random.Generator,
) -> Folds:
    """`classes` has each row's classes. Every fold's dev split is about `dev_share` of all rows."""
    of_row = assign_folds(strata, groups, classes, count, rng)
    lenders = lender_count(count, dev_share)
    lent = np.zeros(len(of_row), bool)
    for fold in np.unique(of_row[of_row != UNTESTED]):
        rows = np.flatnonzero(of_row == fold)
        lent[rows] = hold_out([strata[row] for row in rows.tolist()], groups[rows], dev_share * count / lenders, rng)
    return Folds(count, of_row, lent, lenders)


def lender_count(count: int, dev_share: float) -> int:
    """Return so many folds that none lends more than half of its rows."""
    return math.ceil(2 * dev_share * count)


def assign_folds(
    strata: Sequence[str], groups: np.ndarray, classes: Sequence[Iterable[str]], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's fold, or UNTESTED."""
    return untest_lone_classes(_deal(strata, groups, count, rng), groups, classes)


def untest_lone_classes(of_row: np.ndarray, groups: np.ndarray, classes: Sequence[Iterable[str]]) -> np.ndarray:
    """A class whose rows are all in one fold would be tested on a model that has never seen it, so they get none."""
    folds_of_class = defaultdict(set)
    for fold, names in zip(of_row, classes, strict=True):
        for name in names:
            folds_of_class[name].add(fold)
    lone = [any(len(folds_of_class[name]) == 1 for name in names) for names in classes]
    return np.where(np.isin(groups, groups[lone]), UNTESTED, of_row)


def _deal(strata: Sequence[str], groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give each group, the largest first, to the fold that has least of its strata, or else fewest rows."""
    numbers = np.unique(np.array(strata, object), return_inverse=True)[1]
    members = defaultdict(list)
    for row in rng.permutation(len(groups)):
        members[groups[row]].append(row)
    held = np.zeros((count, numbers.max() + 1), int)
    sizes = np.zeros(count, int)
    of_row = np.empty(len(groups), int)
    for rows in sorted(members.values(), key=len, reverse=True):
        fold = np.lexsort((sizes, held[:, numbers[rows]].sum(1)))[0]
        np.add.at(held[fold], numbers[rows], 1)
        sizes[fold] += len(rows)
        of_row[rows] = fold
    return of_row
