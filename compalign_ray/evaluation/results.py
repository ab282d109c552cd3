"""What `evaluate` finds, as tables and in words."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from compalign_ray.html_table import html_paragraph, html_table
from compalign_ray.metrics import METRICS
from compalign_ray.report.numbers import beside_text, interval_text, p_text, score_text

ALL_LABELS = "all"
SHARED_LABELS = "shared"
"""Marks a comparison on only those rows whose labels every model knows."""

Records = list[dict[str, Any]]
Printed = tuple[list[str], list[list[str]]]
"""A table's header and its rows."""


@dataclass(frozen=True)
class ModelScores:
    """The scores of some exports on one labelled table, as `api.evaluate` returns them. A notebook displays them.

    Attributes:
        metric: The metric by which the models are compared.
        examples: How many rows were scored. They are the same for every model.
        scores: An Arrow table with a row for each `model`. It has a column for each metric, and `unanswered`,
            `seen_rows` and `unknown_labels`.
        classes: An Arrow table with the `precision`, `recall` and `f1` of each `model` and `class`.
        comparisons: An Arrow table with each later model's `difference` from the first, its 95% interval from `low`
            to `high`, and its `p` after Holm's correction. Where `labels` is "shared", only the rows count whose
            labels every model knows.
        verdict: A sentence for each comparison.
        notes: Which rows were left out, and which a model could not get right.

    Example:
        >>> found = api.evaluate("review-model", {"text": ["good1 film", "bad1 plot"], "label": ["positive"] * 2})
        >>> found.metric, found.examples, found.scores["model"].to_pylist()
        ('accuracy', 2, ['review-model'])
    """

    metric: str
    examples: int
    scores: pa.Table
    classes: pa.Table
    comparisons: pa.Table
    verdict: list[str]
    notes: list[str]

    @classmethod
    def of(
        cls, metric: str, examples: int, scores: Records, classes: Records, comparisons: Records, notes: list[str]
    ) -> Self:
        tables = pa.Table.from_pylist(scores), pa.Table.from_pylist(classes), pa.Table.from_pylist(comparisons)
        return cls(metric, examples, *tables, [_sentence(row, metric) for row in comparisons], notes)

    def as_json(self) -> dict[str, Any]:
        return {key: value.to_pylist() if isinstance(value, pa.Table) else value for key, value in vars(self).items()}

    def printed_scores(self) -> Printed:
        metrics = [name for name in self.scores.column_names if name in (*METRICS, "rmse", "precision", "recall")]
        rows = [[row["model"], *(beside_text(name, row[name]) for name in metrics)] for row in self.scores.to_pylist()]
        return ["model", *metrics], rows

    def printed_classes(self) -> Printed:
        """One model gets its precision, recall and F1, and several their F1. The last model's worst class is first."""
        models = self.scores["model"].to_pylist()
        found = {(row["model"], row["class"]): row for row in self.classes.to_pylist()}
        examples = {label: row["examples"] for (_, label), row in found.items()}
        columns = {f"F1 of {name}": (name, "f1") for name in models}
        if len(models) == 1:
            columns = {heading: (models[0], heading.lower()) for heading in ("precision", "recall", "F1")}

        def value(label: str, model: str, key: str) -> float | None:
            return found.get((model, label), {}).get(key)

        order = sorted(examples, key=lambda label: (value(label, models[-1], "f1") or 0, -examples[label], label))
        rows = [
            [label, f"{examples[label]:,}", *(score_text(value(label, *column)) for column in columns.values())]
            for label in order
        ]
        return ["class", "examples", *columns], rows

    def _repr_html_(self) -> str:
        paragraphs = "".join(map(html_paragraph, [*self.verdict, *self.notes]))
        by_class = html_table(*self.printed_classes()) if len(self.classes) else ""
        return html_table(*self.printed_scores()) + paragraphs + by_class


def _sentence(row: dict[str, Any], metric: str) -> str:
    rows = f"all {row['examples']:,} rows"
    if row["labels"] == SHARED_LABELS:
        rows = f"the {row['examples']:,} rows whose labels every model knows"
    if row["low"] == row["high"] == 0:
        return f"{row['model']} and {row['reference']} score the same on {rows}, row by row."
    facts = (
        f"{metric} {score_text(row['score'])} against {score_text(row['reference_score'])}, a difference of "
        f"{row['difference']:+z.3f} (95% interval {interval_text((row['low'], row['high']))}, p {p_text(row['p'])})"
    )
    if not row["resolved"]:
        return f"On {rows}, {row['model']} against {row['reference']} is not resolved: {facts}."
    way = "better" if row["difference"] > 0 else "worse"
    return f"On {rows}, {row['model']} is {way} than {row['reference']}: {facts}."
