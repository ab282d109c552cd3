"""A classifier's answers, and the options that shape them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Integral, Real

import numpy as np

from compalign_ray.errors import InputError
from compalign_ray.html_table import MAX_ROWS, html_paragraph, html_table

_SHOWN_CLASSES = 8
"""A display lists every probability up to this many classes, and otherwise the likeliest three."""


@dataclass(frozen=True)
class Predictions:
    """A model's answers, one for each row that it was given."""

    labels: list[str | None]
    """Several labels are joined by `|`, and a score is written as a number.

    A label is None where a text is missing, where the row is `unknown`, or where the model abstains.
    """
    probabilities: np.ndarray
    """The shape is (rows, classes), in the order of `classes`. A row with a missing text holds NaN."""
    classes: Sequence[str] = field(default=(), repr=False)
    top_count: int | None = field(default=None, repr=False)
    """The `top` that was asked for."""
    unknown: np.ndarray = field(kw_only=True, repr=False)
    """Whether each row has no word that the model knows. In such a row, every class is equally probable."""

    @property
    def top(self) -> list[list[tuple[str, float]]]:
        """Each row's likeliest classes with their probabilities, best first. A missing or unknown text has none."""
        return [
            [] if unknown else self._likeliest(row)
            for row, unknown in zip(self.probabilities, self.unknown, strict=True)
        ]

    def _likeliest(self, row: np.ndarray) -> list[tuple[str, float]]:
        order = np.argsort(-row, kind="stable")[: self.top_count]
        return [(self.classes[number], float(row[number])) for number in order if not np.isnan(row[number])]

    def rows(self, digits: int = 6) -> Iterator[list[str]]:
        """Yield each row's cells, under the header that `added_columns` gives."""
        width = len(added_columns(self.classes, self.top_count))
        for label, row, unknown in zip(self.labels, self.probabilities, self.unknown, strict=True):
            if np.isnan(row).any() or (unknown and self.top_count):
                yield [""] * width
            elif self.top_count:
                pairs = self._likeliest(row)
                yield [label or "", *(cell for name, p in pairs for cell in (name, f"{p:.{digits}f}"))]
            else:
                yield [label or "", *(f"{p:.{digits}f}" for p in row)]

    def _repr_html_(self) -> str:
        top = self.top_count or (3 if len(self.classes) > _SHOWN_CLASSES else None)
        rows = replace(self, top_count=top).rows(digits=3)
        table = html_table(added_columns(self.classes, top), islice(rows, MAX_ROWS))
        if len(self.labels) <= MAX_ROWS:
            return table
        return table + html_paragraph(f"These are the first {MAX_ROWS} of {len(self.labels):,} rows.")


def added_columns(classes: Sequence[str], top: int | None) -> list[str]:
    """Name the columns that `predict` prints after a row's own."""
    if not top:
        return ["prediction", *(f"p_{name}" for name in classes)]
    ranks = range(1, min(top, len(classes)) + 1)
    return ["prediction", *(name for rank in ranks for name in (f"top_{rank}", f"top_{rank}_p"))]


def check_choices(top: object, abstain: object, *, has_labels: bool) -> None:
    """Refuse a `top` or an `abstain` that has no meaning."""
    if not has_labels and (top, abstain) != (None, None):
        raise InputError("This model predicts a number, so `top` and `abstain` do not apply. Leave them out.")
    if top is not None and not (isinstance(top, Integral) and int(top) >= 1):
        raise InputError(f"`top` is {top!r}. Give the number of labels to list, 1 or more.")
    if abstain is not None and not (isinstance(abstain, Real) and 0 <= float(abstain) <= 1):
        raise InputError(f"`abstain` is {abstain!r}. Give a probability from 0 to 1, such as 0.8.")
