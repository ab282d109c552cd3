"""A study's results, as the Python interface returns them."""

from dataclasses import dataclass, field

import pyarrow as pa

from compalign_ray.html_table import html_paragraph, html_table


@dataclass(frozen=True)
class StudyTables:
    complete: bool
    trials: pa.Table
    summary: pa.Table
    verdict: list[str]
    printed: list[dict[str, str]] = field(default_factory=list, repr=False)
    """The main table as `report` prints it, which a notebook displays."""

    def _repr_html_(self) -> str:
        paragraphs = self.verdict if self.complete else ["The study is incomplete.", *self.verdict]
        header = list(self.printed[0]) if self.printed else []
        table = html_table(header, (list(row.values()) for row in self.printed))
        return "".join(map(html_paragraph, paragraphs)) + table
