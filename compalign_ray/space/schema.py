"""The shape of a search space. `checks` covers the trial parameters, which depend on the models."""

import math
import os
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from compalign_ray.errors import suggest
from compalign_ray.inputs.downloads import CORPORA, VECTORS

Where = tuple[str | int, ...]


class SpaceFault(Exception):
    """A fault at one place of a space. The loader adds the file and the line."""

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(message)
        self.where = where


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Give a number.")
    return value


Count = Annotated[int, BeforeValidator(_no_flag), Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(SpaceFault((key,), f"There is no such key. {suggest(key, cls.model_fields)}"))
        return {key: value for key, value in data.items() if value is not None}


class Limit(Section):
    train: Count | None = None
    dev: Count | None = None
    test: Count | None = None


class TableOptions(Section):
    """How a table file is saved, where that cannot be read off the file."""

    encoding: str = "utf-8"
    header_row: Count = 1
    sheet: str | None = None
    quotes: bool | None = None
    """Whether `"` encloses cells. Unless it is given, it does, and a file that may mean otherwise is refused."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            b"a".decode(name, "ignore")
        except LookupError:
            raise ValueError(f"There is no encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
        return name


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


_KINDS = {
    "catalogue": (),
    "path": ("pickle",),
    "spacy": (),
    "train": ("dim", "epochs", "window", "min_count"),
    "learn": (),
    "encoder": (),
}


class ViewSpec(Section):
    catalogue: str | None = None
    path: str | None = None
    pickle: bool = False
    spacy: str | None = None
    train: Literal["word2vec", "fasttext", "doc2vec"] | None = None
    dim: Annotated[Count, Field(le=4096)] = 100
    epochs: Count = 5
    window: Count = 5
    min_count: Count = 2
    learn: Annotated[Count, Field(le=4096)] | None = None
    encoder: str | None = None

    @property
    def text_kind(self) -> str | None:
        """`encoder` or `doc2vec`, for a view that gives a whole text one vector."""
        return "encoder" if self.encoder is not None else "doc2vec" if self.train == "doc2vec" else None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("Give exactly one of a catalogue name, path, spacy, train, learn and encoder.")
        for key in self.model_dump(exclude_defaults=True).keys() - {*kinds, *_KINDS[kinds[0]]}:
            raise ValueError(SpaceFault((key,), f"It does not go with `{kinds[0]}`. Remove it."))
        if self.catalogue is not None and self.catalogue not in VECTORS:
            raise ValueError(
                f"{self.catalogue!r} is not in the catalogue. {suggest(self.catalogue, VECTORS)} "
                f"For a file of your own, write {{path: {self.catalogue}}}."
            )
        return self


class Override(Section):
    where: dict[str, Any]
    set: dict[str, Any]


class Asha(Section):
    max_epochs: Annotated[Count, Field(le=10_000)] = 9
    grace_epochs: Count = 1
    reduction_factor: Annotated[float, Field(gt=1)] = 3
    scope: Literal["cell", "study"] = "cell"
    audit: Annotated[float, Field(ge=0, le=1)] = 0

    def rungs(self) -> list[int]:
        """The epochs after which a trial may be pruned."""
        rungs, epoch = [], self.grace_epochs
        while epoch < self.max_epochs:
            rungs.append(epoch)
            epoch = math.ceil(epoch * self.reduction_factor)
        return rungs


class Confirm(Section):
    seeds: Annotated[int, BeforeValidator(_no_flag), Field(ge=0, le=1000)] = 3
    reference: dict[str, Any] = {}


class Resources(Section):
    cpu: Annotated[float, Field(ge=0.01)] = 1
    gpu: float | Literal["auto"] = "auto"

    @field_validator("gpu", mode="before")
    @classmethod
    def _share_of_a_card(cls, value: Any) -> Any:
        if value != "auto" and not (type(value) in (int, float) and (value == 0 or 0.01 <= value <= 1)):
            raise ValueError("Give auto, 0, 1, or the fraction of a card that a trial takes, such as 0.25.")
        return value


class Space(Section):
    name: str = "study"
    task: TaskSpec
    embeddings: Annotated[
        dict[str, Annotated[ViewSpec, BeforeValidator(lambda v: {"catalogue": v} if isinstance(v, str) else v)]],
        Field(min_length=1),
    ]
    grid: dict[str, Any]
    search: dict[str, Any] = {}
    samples: Count = 1
    fixed: dict[str, Any] = {}
    overrides: list[Override] = []
    asha: Asha = Asha()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
    seed: Annotated[int, BeforeValidator(_no_flag), Field(ge=0, lt=2**31)] = 0

    def resolved(self) -> dict[str, Any]:
        """As a file that would give this space again: every default but those that do not apply."""
        brief = {
            "task": self.task.model_dump(exclude_defaults=True),
            "embeddings": {name: view.model_dump(exclude_defaults=True) for name, view in self.embeddings.items()},
        }
        return self.model_dump(mode="json") | brief
