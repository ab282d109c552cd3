"""Check the part of an export's description that a damaged copy would otherwise turn into wrong answers."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from compalign_ray.corpora.readers.formats import FORMATS

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Shape(pydantic.BaseModel, strict=True):
    classes: int
    paired: bool


class _Description(pydantic.BaseModel, strict=True):
    format: str
    language: str
    labels: list[str]
    columns: Annotated[list[str], Field(min_length=1)]
    features: list[dict[str, Any]]
    params: dict[str, Any]
    shape: _Shape
    files: dict[str, str | None]
    text_views: dict[str, str] = {}
    temperature: _Positive = 1.0
    members: list[dict[str, Any]] = []
    weights: list[_Positive] = []
    temperatures: list[_Positive] = []

    @pydantic.model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.format not in FORMATS:
            raise ValueError(f"there is no format {self.format!r}")
        if max(len(self.labels), 1) != self.shape.classes:  # a model of a number has one output and no label
            raise ValueError(f"it has {len(self.labels)} labels for {self.shape.classes} outputs")
        texts = len(self.columns) - len(self.features)
        if texts <= self.shape.paired or self.columns[texts:] != [feature.get("name") for feature in self.features]:
            raise ValueError("its columns are not its texts followed by its features")
        if not len(self.members) == len(self.weights) == len(self.temperatures):
            raise ValueError("it needs a weight and a temperature for each member")
        return self


def check_description(description: dict[str, Any]) -> None:
    """Raise ValueError, naming the key, if one is missing or has a value that no export writes."""
    try:
        _Description.model_validate(description)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        if not error["loc"]:
            raise ValueError(str(error["ctx"]["error"])) from None
        raise ValueError(f"{'.'.join(map(str, error['loc']))}: {error['msg'].lower()}") from None
