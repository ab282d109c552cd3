"""Splits and folds in which rows stay where they are when more are appended.

No rule can be exactly stratified, indifferent to the rows' order, and stable as well. So a row's content alone decides
whether it is tested, and dev and the folds are stratified by dealing out each class's rows in the order of the files.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from compalign_ray.corpora.folds import UNTESTED, Folds, lender_count, untest_lone_classes

LEAST_ROWS = 3
"""A drawn split is filled up to this many rows, and to two classes."""
LARGEST_SHARE = 0.25
"""A unit with more than this share of the rows is held out only if no other can be."""
_LATEST_TURN = 4
"""Dev's first unit of a class is one of this many after the first, which train keeps."""


@dataclass(frozen=True, eq=False)
class Unit:
    """Rows that stay in one split: the copies of a text, and the rows of a group."""

    rows: list[int]
    keys: list[str]
    """For each row, the name of its group, or else a hash of its text."""
    first_classes: list[str]
    """The classes of its first row, which later rows cannot change."""
    classes: Counter[str]

    def draw(self, seed: int) -> float:
        """A number below 1. It is that of the key with the highest, so joining two units holds out no further row."""
        return max(_uniform(seed, key) for key in set(self.keys))


def units_of(groups: np.ndarray, keys: Sequence[str], classes: Sequence[Sequence[str]]) -> list[Unit]:
    """Return the units in the order of their first rows, given each row's group number, key and classes."""
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    return [
        Unit(rows, [keys[row] for row in rows], list(classes[rows[0]]), Counter(c for r in rows for c in classes[r]))
        for rows in members.values()
    ]


def hold_out_by_content(units: list[Unit], share: float, seed: int) -> np.ndarray:
    """Return a mask of about `share` of the rows. Neither their order nor their labels play a part."""
    return _usable(units, {unit for unit in units if unit.draw(seed) < share}, share, seed)


def hold_out_by_class(units: list[Unit], share: float, seed: int) -> np.ndarray:
    """Return a mask with one of each class's first `1 / share` units. Later units are drawn by their content."""
    held = set()
    for unit, (turn, key) in zip(units, _turns(units), strict=True):
        if unit.first_classes and turn < 1 / share:
            is_held = turn == 1 + int(_uniform(seed, key) * _LATEST_TURN)
        else:
            is_held = unit.draw(seed) < share
        if is_held:
            held.add(unit)
    return _usable(units, held, share, seed)


def deal_folds(units: list[Unit], count: int, dev_share: float, seed: int) -> Folds:
    """Deal each class's units in rounds, of which every fold gets one in an order drawn for that round."""

    @cache
    def order(key: str, round_number: int) -> list[int]:
        return sorted(range(count), key=lambda fold: _uniform(seed, f"{key} {round_number} {fold}"))

    size = sum(len(unit.rows) for unit in units)
    lenders = lender_count(count, dev_share)
    share = dev_share * count / lenders
    of_row = np.empty(size, int)
    groups = np.empty(size, int)
    classes: list[Iterable[str]] = [()] * size
    members = defaultdict(list)
    lent = set()
    for unit, (turn, key) in zip(units, _turns(units), strict=True):
        round_number, seat = divmod(turn, count)
        fold = order(key, round_number)[seat]
        of_row[unit.rows], groups[unit.rows], classes[unit.rows[0]] = fold, unit.rows[0], unit.classes
        members[fold].append(unit)
        if math.ceil(round_number * share) > max(math.ceil((round_number - 1) * share), 0):
            lent.add(unit)
    lent = {unit for fold in members.values() for unit in _spared(fold, [unit for unit in fold if unit in lent])}
    of_row = untest_lone_classes(of_row, groups, classes)
    return Folds(count, of_row, _mask(lent, size) & (of_row != UNTESTED), lenders)


def _uniform(seed: int, key: str) -> float:
    return int.from_bytes(hashlib.blake2b(f"{seed} {key}".encode(), digest_size=6).digest()) / 2**48


def _turns(units: list[Unit]) -> Iterable[tuple[int, str]]:
    """Yield how many earlier units have each unit's class, and a key of that class. Of several, the rarest counts.

    The key is that of the class's first unit, so that another name for the class moves no row.
    """
    seen: Counter[str | None] = Counter()
    keys: dict[str | None, str] = {}
    for unit in units:
        names: list[str | None] = [*unit.first_classes] or [None]
        yield min((seen[name], keys.setdefault(name, f"class of {unit.keys[0]}")) for name in names)
        seen.update(names)


def _usable(units: list[Unit], drawn: set[Unit], share: float, seed: int) -> np.ndarray:
    """Return the mask of the `drawn` units, changed only as far as both sides need to be of use."""
    size = sum(len(unit.rows) for unit in units)
    huge = {unit for unit in units if len(unit.rows) > LARGEST_SHARE * size}
    ranked = sorted(units, key=lambda unit: (unit in huge, unit.draw(seed)))
    held = _spared(units, [unit for unit in ranked if unit in drawn and unit not in huge])
    taken = set(held)
    present = _totals(held)
    left = _totals(units) - present
    rows = sum(len(unit.rows) for unit in held)
    # Groups that copies have joined are seldom drawn. If that costs over half of the split, it is filled to half.
    joined = (unit for unit in set(units) - taken - huge if len(set(unit.keys)) > 1)
    forgone = sum(_uniform(seed, key) < share for unit in joined for key in unit.keys)
    wanted = max((rows + forgone) // 2, min(LEAST_ROWS, size // 4), 1)
    for unit in ranked:
        lacks_rows = rows < wanted
        if not lacks_rows and len(present) >= min(len(left), 2):
            break
        helps = lacks_rows or not unit.classes.keys() <= present.keys()
        if helps and unit not in taken and rows + len(unit.rows) < size and _can_spare(left, unit):
            taken.add(unit)
            left.subtract(unit.classes)
            present.update(unit.classes)
            rows += len(unit.rows)
    return _mask(taken, size)


def _spared(units: list[Unit], wanted: list[Unit]) -> list[Unit]:
    """Return those of the `wanted` units that can be taken in turn, so that `units` keep a row of each class."""
    left = _totals(units)
    spared = []
    for unit in wanted:
        if _can_spare(left, unit):
            left.subtract(unit.classes)
            spared.append(unit)
    return spared


def _can_spare(left: Counter[str], unit: Unit) -> bool:
    return all(count < left[name] for name, count in unit.classes.items())


def _totals(units: Iterable[Unit]) -> Counter[str]:
    return Counter(name for unit in units for name in unit.classes.elements())


def _mask(units: Iterable[Unit], size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[[row for unit in units for row in unit.rows]] = True
    return mask
