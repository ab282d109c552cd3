"""One table of a study's report, as the Python interface returns it."""

from collections.abc import Sequence

import pyarrow as pa

from compalign_ray.report.formats import html, written
from compalign_ray.report.printed import PrintedTable


class ReportTable:
    """A table for a paper, as `api.table` and `api.pivot` return it. A notebook displays it.

    In each method, `columns` are the headings to keep, in their order. By default, all are kept that are not constant.

    Example:
        >>> print(api.table("studies/reviews").to_markdown(["model", "test accuracy"]))
        | model | test accuracy |
        | --- | ---: |
        | ngram-linear | 0... |
        ...
    """

    def __init__(self, table: PrintedTable) -> None:
        self._table = table

    @property
    def numbers(self) -> pa.Table:
        """The results unrounded, as an Arrow table with the columns that CSV has."""
        return self._table.numbers

    def to_markdown(self, columns: Sequence[str] = ()) -> str:
        return written(self._table, "markdown", _listed(columns))

    def to_latex(self, columns: Sequence[str] = (), *, label: str | None = None, width: float | None = None) -> str:
        """Return LaTeX that needs no package.

        Args:
            columns: The headings to keep. By default, those that there is no room for are left out.
            label: The table's label. By default it is made of the study's name and the table's.
            width: The centimetres that the table may take. The default fits LaTeX's `article`.
        """
        return written(self._table, "latex", _listed(columns), label, width)

    def to_html(self, columns: Sequence[str] = ()) -> str:
        return html(self._table.tidied(_listed(columns)))

    def to_csv(self, columns: Sequence[str] = ()) -> str:
        """Return `numbers` as CSV. Here `columns` are names of its columns."""
        return written(self._table, "csv", _listed(columns))

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return self.to_markdown()


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
