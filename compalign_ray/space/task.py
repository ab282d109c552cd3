"""The `task` of a search space: its format, its files and its score."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import suggest
from compalign_ray.inputs.downloads import CORPORA
from compalign_ray.section import Count, Section, SpaceFault


class Limit(Section):
    train: Count | None = None
    dev: Count | None = None
    test: Count | None = None


_TABLE_KEYS = ("train", "dev", "test", "text", "text2", "label", "group", *TableOptions.model_fields)
_TARGETS = {
    "sst": ("fine", "binary"),
    "sick": ("relatedness", "entailment"),
    "brackets": ("labelled", "unlabelled"),
    "natural-logic": ("formulas", "terms", "quantifiers"),
}
_OWN_METRICS = {"semeval": "semeval-f1", "relatedness": "pearson", "conllu": "las", "brackets": "bracket-f1"}
TREEBANKS = ("conllu", "brackets")
WITH_TOKENS = ("sst", "sick", "snli", "natural-logic", *TREEBANKS)
"""The formats that can give their own."""
SICK_PARSES = "binary_parses.tsv"


class TaskSpec(TableOptions):
    format: Literal["imdb", "snli", "table", "sst", "sick", "semeval", "conllu", "brackets", "natural-logic"]
    target: str | None = None
    path: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    text: str = "text"
    text2: str | None = None
    label: str = "label"
    group: str | None = None
    limit: Limit = Limit()
    language: str = "en"
    metric: Annotated[
        Literal["accuracy", "macro-f1", "semeval-f1", "pearson", "las", "bracket-f1"],
        BeforeValidator(lambda name: str(name).lower().replace("_", "-")),
    ] = "accuracy"
    dev_from: Literal["train", "test"] = "train"
    unlabelled: str | None = None
    tags: Literal["given", "predicted"] = "given"
    parser: str | None = None

    @property
    def paired(self) -> bool:
        return self.format in ("snli", "sick", "natural-logic") or self.text2 is not None

    @property
    def graded(self) -> bool:
        """Its labels are scores."""
        return self.target == "relatedness"

    @property
    def has_classes(self) -> bool:
        return not (self.graded or self.format in TREEBANKS)

    @property
    def entities(self) -> bool:
        return self.format == "semeval"

    @property
    def has_parses(self) -> bool:
        """SICK's official files have none, but a file of them may lie in their folder."""
        return self.format in ("sst", "snli", "natural-logic") or (
            self.format == "sick" and os.path.isfile(f"{self.path}/{SICK_PARSES}")
        )

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_format(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        kind = str(data.get("format"))
        target = data.get("target") or next(iter(_TARGETS.get(kind, ())), None)
        metric = data.get("metric") or _OWN_METRICS.get(kind) or _OWN_METRICS.get(str(target)) or "accuracy"
        return data | {"target": target, "metric": metric}

    @model_validator(mode="after")
    def _target_and_metric_suit_format(self) -> Self:
        if self.target is not None and self.target not in (targets := _TARGETS.get(self.format, ())):
            advice = suggest(self.target, targets) if targets else "Remove it."
            raise ValueError(SpaceFault(("target",), f"The format {self.format} has no such target. {advice}"))
        own = _OWN_METRICS.get(self.format) or _OWN_METRICS.get(str(self.target))
        if self.metric not in (metrics := [own] if own else ["accuracy", "macro-f1"]):
            raise ValueError(SpaceFault(("metric",), f"This task is scored by {' or '.join(metrics)}. Remove it."))
        return self

    @model_validator(mode="after")
    def _keys_suit_format(self) -> Self:
        if self.format == "table" and self.train is None:
            raise ValueError("A table is named by `train: FILE`, with `dev` and `test` if you have them.")
        if self.path is None and self.format not in ("table", "natural-logic", *TREEBANKS, *CORPORA):
            raise ValueError(f"The format {self.format} has no copy to download. Name its folder with `path`.")
        unused = {"table": ("path",), "natural-logic": ("path", *_TABLE_KEYS)}.get(self.format, _TABLE_KEYS)
        for key in (*unused, *(("unlabelled", "parser") if self.format in TREEBANKS else ("tags",))):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(SpaceFault((key,), f"The format {self.format} does not use it. Remove it."))
        if self.label in (self.text, self.text2):
            raise ValueError(SpaceFault(("label",), "It is also the text's column. Name another."))
        return self
