"""A tagger's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, NamedTuple

from compalign_ray.html_table import MAX_ROWS, html_table


class Span(NamedTuple):
    """A labelled part of a text, such that `text[span.start : span.end] == span.text`."""

    start: int
    end: int
    text: str
    label: str
    probability: float
    """The least probability that any of its tokens has for its tag."""


@dataclass(frozen=True)
class Taggings:
    """A tagger's answers, one for each text that it was given. `len` counts them."""

    spans: list[list[Span]]
    """Each text's spans, from left to right. A model of plain tags gives one for each token."""
    tokens: list[list[str]] = field(repr=False)
    tags: list[list[str]] = field(repr=False)
    """A tag for each token, in BIO if the model finds spans. `abstain` leaves these as they are."""

    def __len__(self) -> int:
        return len(self.spans)

    @staticmethod
    def joined(parts: Sequence["Taggings"]) -> "Taggings":
        """Put together one model's answers to several batches."""
        return Taggings(*([row for part in parts for row in getattr(part, it.name)] for it in fields(Taggings)))

    def part(self, rows: slice) -> "Taggings":
        """Return the answers to some of the texts."""
        return Taggings(self.spans[rows], self.tokens[rows], self.tags[rows])

    def with_choices(self, top: int | None, abstain: float | None) -> "Taggings":
        """Leave out the spans whose probability is under `abstain`. A tagger has refused any `top` before."""
        spans = [[span for span in row if span.probability >= (abstain or 0)] for row in self.spans]
        return Taggings(spans, self.tokens, self.tags)

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each span. Its column `row` has the number of the text, from 0."""
        import pandas

        return pandas.DataFrame(self._rows(), columns=["row", *Span._fields])

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        return ((row, *span) for row, spans in enumerate(self.spans) for span in spans)

    def _repr_html_(self) -> str:
        rows = [[*map(str, row[:-1]), f"{row[-1]:.3f}"] for row in islice(self._rows(), MAX_ROWS)]
        return html_table(["row", *Span._fields], rows)
