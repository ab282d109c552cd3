"""A study's results, as the Python interface returns them."""

from dataclasses import dataclass, field

import pyarrow as pa

from compalign_ray.html_table import html_paragraph, html_table


@dataclass(frozen=True)
class StudyTables:
    """A study's results, as `api.run` and `api.read` return them. A notebook displays the verdict and the main table.

    Attributes:
        complete: Whether every trial that the study plans has ended, and none has failed.
        trials: An Arrow table with a row for each trial, which has its parameters, outcome and scores.
        summary: An Arrow table with a row for each cell, which has its winner, its scores and its comparison.
        verdict: The paragraphs that name the recommended cell and say which differences are significant.
        across: For a study with `tasks`, an Arrow table with a row for each cell, which has its score on each task,
            its mean rank, and whether it is tied for best. Otherwise it is None.

    Example:
        >>> tables = api.read("studies/reviews")
        >>> tables.summary.select(["cell", "recommended"]).to_pylist()
        [{'cell': 'ngram-linear', 'recommended': True}]
        >>> print(tables.verdict[0])
        The recommended cell is ngram-linear, with a test accuracy of ...
    """

    complete: bool
    trials: pa.Table
    summary: pa.Table
    verdict: list[str]
    printed: list[dict[str, str]] = field(default_factory=list, repr=False)
    """The main table as `report` prints it, which a notebook displays."""
    across: pa.Table | None = None

    def _repr_html_(self) -> str:
        paragraphs = self.verdict if self.complete else ["The study is incomplete.", *self.verdict]
        header = list(self.printed[0]) if self.printed else []
        table = html_table(header, (list(row.values()) for row in self.printed))
        return "".join(map(html_paragraph, paragraphs)) + table
