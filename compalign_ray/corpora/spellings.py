"""Labels that may be one value in two spellings. Only `task.labels` and `task.numeric_labels` merge them."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

from compalign_ray.corpora.tables.labels import NUMBER
from compalign_ray.errors import InputError, first_few

_WHOLE = re.compile(r"([-+]?\d+)[.,]0+")


def as_number(label: str) -> str:
    """Return a label that is a number in its shortest spelling, and any other as it is."""
    label = _without_zeros(label)
    return f"{Decimal(label).normalize() + 0:f}" if NUMBER.fullmatch(label) else label


def check_numbers(labels: Iterable[str], place: str) -> None:
    """Refuse 1 beside 1.0, which is how a column of whole numbers with gaps comes back from pandas."""
    if groups := _alike(labels, _without_zeros):
        raise InputError(
            f"{place} has the labels {' and '.join(map(repr, groups[0]))}, which are one number in different "
            "spellings. Set `numeric_labels: true` (init's --numeric-labels) to read them as one class, or "
            "`numeric_labels: false` (--no-numeric-labels) to keep them apart."
        )


def merged(labels: Iterable[str]) -> dict[str, str]:
    """Return a value for `task.labels`, which gives each of some labels the spelling of the first that is like it.

    Numbers stay apart, since 1.1 and 1.10 may be two codes.

    Example:
        >>> merged(["card_arrival", "Card Arrival", "lost", "7", "007"])
        {'Card Arrival': 'card_arrival'}
    """
    first: dict[str, str] = {}
    classes = {label: first.setdefault(_loose(label), label) for label in labels if not NUMBER.fullmatch(label)}
    return {label: name for label, name in sorted(classes.items()) if label != name}


def notes_on(counts: Counter[str]) -> list[str]:
    groups = _alike(counts, _loose)
    if not groups:
        return []
    listed = first_few([" and ".join(map(repr, group)) for group in groups], 4, "; ")
    commonest = {label: max(group, key=counts.__getitem__) for group in groups[:4] for label in group}
    example = json.dumps({label: name for label, name in commonest.items() if label != name}, ensure_ascii=False)
    return [
        f"These labels differ only in case or spelling, and count as separate classes: {listed}. "
        f"If they mean the same, merge them with `labels: {example}` in the task."
    ]


def _without_zeros(label: str) -> str:
    whole = _WHOLE.fullmatch(label)
    return whole[1] if whole else label


def _loose(label: str) -> str:
    if NUMBER.fullmatch(label):
        return as_number(label)
    return " ".join(re.sub(r"(?<=\w)[-_](?=\w)", " ", unicodedata.normalize("NFKC", label).casefold()).split())


def _alike(labels: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in sorted(set(labels)):
        groups[key(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]
