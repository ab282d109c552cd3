"""A classifier's answers, and the options that shape them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from compalign_ray.errors import InputError
from compalign_ray.html_table import MAX_ROWS, html_paragraph, html_table

_SHOWN_CLASSES = 8
"""A display lists every probability up to this many classes, and otherwise the likeliest three."""

Explanation = list[tuple[str, float]]
"""The words that weighed most for a row's label, each with its weight, the heaviest first."""


@dataclass(frozen=True)
class Predictions:
    """A model's answers, one for each row that it was given. `len` counts them."""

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
    explanations: list[Explanation] | None = field(default=None, kw_only=True, repr=False)
    """Each row's heaviest words, if `explain` was asked for. A row without a label has none."""

    def __len__(self) -> int:
        return len(self.labels)

    @staticmethod
    def joined(parts: Sequence["Predictions"]) -> "Predictions":
        """Put together one model's answers to several batches, which have no explanations yet."""
        return replace(
            parts[0],
            labels=[label for part in parts for label in part.labels],
            probabilities=np.concatenate([part.probabilities for part in parts]),
            unknown=np.concatenate([part.unknown for part in parts]),
        )

    def part(self, rows: slice) -> "Predictions":
        """Return the answers to some of the rows."""
        return replace(
            self,
            labels=self.labels[rows],
            probabilities=self.probabilities[rows],
            unknown=self.unknown[rows],
            explanations=self.explanations and self.explanations[rows],
        )

    def with_choices(self, top: int | None, abstain: float | None) -> "Predictions":
        """Return the answers as `top` and `abstain` shape them."""
        labels = self.labels
        if abstain:
            confident = self.probabilities.max(1) >= abstain
            labels = [label if is_kept else None for label, is_kept in zip(labels, confident, strict=True)]
        return replace(self, labels=labels, top_count=top)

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
        for values in self._values():
            yield [f"{value:.{digits}f}" if isinstance(value, float) else value or "" for value in values]

    def to_pandas(self) -> Any:
        """Return a DataFrame with the columns that `predict` adds to a file. Probabilities and scores are numbers.

        Example:
            Here `fitted` is the model in the example of `api.fit`.

            >>> frame = fitted.predict(["where is my refund?", "I forgot my password"]).to_pandas()
            >>> frame["prediction"].tolist(), list(frame.columns)
            (['billing', 'login'], ['prediction', 'p_billing', 'p_login'])
        """
        import pandas

        header = self._header()
        numeric = [name for name in header if name.startswith("p_") or name.endswith("_p") or not self.classes]
        return pandas.DataFrame(self._values(), columns=header).astype(dict.fromkeys(numeric, float))

    def _header(self) -> list[str]:
        return added_columns(self.classes, self.top_count, explain=self.explanations is not None)

    def _values(self) -> Iterator[list[str | float | None]]:
        width = len(self._header())
        for number, (label, row) in enumerate(zip(self.labels, self.probabilities, strict=True)):
            if np.isnan(row).any() or (self.unknown[number] and self.top_count):
                yield [None] * width
                continue
            values: list[str | float | None] = [label]
            if self.explanations is not None:
                values.append(", ".join(f"{word} ({weight:.2g})" for word, weight in self.explanations[number]))
            if self.top_count:
                yield [*values, *(value for pair in self._likeliest(row) for value in pair)]
            else:
                yield [*values, *row.tolist()]

    def _repr_html_(self) -> str:
        top = self.top_count or (3 if len(self.classes) > _SHOWN_CLASSES else None)
        shown = replace(self, top_count=top)
        table = html_table(shown._header(), islice(shown.rows(digits=3), MAX_ROWS))
        if len(self.labels) <= MAX_ROWS:
            return table
        return table + html_paragraph(f"These are the first {MAX_ROWS} of {len(self.labels):,} rows.")


def added_columns(classes: Sequence[str], top: int | None, *, explain: bool = False) -> list[str]:
    """Name the columns that `predict` prints after a row's own."""
    first = ["prediction", "explanation"] if explain else ["prediction"]
    if not top:
        return [*first, *(f"p_{name}" for name in classes)]
    ranks = range(1, min(top, len(classes)) + 1)
    return [*first, *(name for rank in ranks for name in (f"top_{rank}", f"top_{rank}_p"))]


def check_choices(top: object, abstain: object, *, has_labels: bool, explain: bool = False) -> None:
    """Refuse a `top`, an `abstain` or an `explain` that has no meaning."""
    if not has_labels and explain:
        raise InputError("This model predicts a number, and `explain` is for labels. Leave it out.")
    if not has_labels and (top, abstain) != (None, None):
        raise InputError("This model predicts a number, so `top` and `abstain` do not apply. Leave them out.")
    if top is not None and not (isinstance(top, Integral) and int(top) >= 1):
        raise InputError(f"`top` is {top!r}. Give the number of labels to list, 1 or more.")
    if abstain is not None and not (isinstance(abstain, Real) and 0 <= float(abstain) <= 1):
        raise InputError(f"`abstain` is {abstain!r}. Give a probability from 0 to 1, such as 0.8.")
