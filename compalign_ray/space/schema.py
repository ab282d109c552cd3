"""The shape of a search space. `checks` covers the trial parameters, which depend on the models."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import suggest
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.models.inputs import DOC2VEC, ENCODER, TEXT_LEVEL, WORDS
from compalign_ray.models.settings import choice
from compalign_ray.section import Count, Section, SpaceFault, no_flag
from compalign_ray.space.samplers import SAMPLERS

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
    def kind(self) -> str:
        """One of the kinds of view in `models.inputs`."""
        if self.encoder is not None:
            return ENCODER
        return DOC2VEC if self.train == "doc2vec" else WORDS

    @property
    def text_kind(self) -> str | None:
        """Its kind, if it gives a whole text one vector."""
        return self.kind if self.kind in TEXT_LEVEL else None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("Give exactly one of a catalogue name, path, spacy, train, learn and encoder.")
        if strays := self.model_dump(exclude_defaults=True).keys() - {*kinds, *_KINDS[kinds[0]]}:
            raise ValueError(SpaceFault((min(strays),), f"It does not go with `{kinds[0]}`. Remove it."))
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
        """Return the epochs after which a trial may be pruned."""
        rungs = []
        epoch = self.grace_epochs
        while epoch < self.max_epochs:
            rungs.append(epoch)
            epoch = math.ceil(epoch * self.reduction_factor)
        return rungs


class Confirm(Section):
    seeds: Annotated[int, BeforeValidator(no_flag), Field(ge=0, le=1000)] = 3
    reference: dict[str, Any] = Field(default_factory=dict)


class Resources(Section):
    cpu: Annotated[float, Field(ge=0.01)] = 1
    gpu: float | Literal["auto"] = "auto"

    @property
    def threads(self) -> int:
        return max(1, int(self.cpu))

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
    search: dict[str, Any] = Field(default_factory=dict)
    samples: Count = 1
    sampler: Annotated[str, BeforeValidator(choice(*SAMPLERS))] = "random"
    fixed: dict[str, Any] = Field(default_factory=dict)
    overrides: list[Override] = Field(default_factory=list)
    asha: Asha = Asha()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
    seed: Annotated[int, BeforeValidator(no_flag), Field(ge=0, lt=2**31)] = 0

    def resolved(self) -> dict[str, Any]:
        """Return a document that would give this space again, with every default that applies."""
        brief = {
            "task": self.task.model_dump(exclude_defaults=True),
            "embeddings": {name: view.model_dump(exclude_defaults=True) for name, view in self.embeddings.items()},
        }
        return self.model_dump(mode="json") | brief
