"""The shape of a search space. `checks` covers the trial parameters, which depend on the models."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from compalign_ray.corpora.task import TaskSpec
from compalign_ray.models.settings import choice, or_none
from compalign_ray.section import Count, Section, Where, no_flag
from compalign_ray.space.durations import seconds
from compalign_ray.space.samplers import SAMPLERS
from compalign_ray.space.view_spec import ViewSpec


class Override(Section):
    where: dict[str, Any]
    set: dict[str, Any]

    @property
    def tasks(self) -> list[str] | None:
        """The names of the tasks that it is for, or None if it is for all."""
        if "task" not in self.where:
            return None
        given = self.where["task"]
        return list(map(str, given if isinstance(given, list) else [given]))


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
    ensemble: bool = False
    student: bool = False


class Resources(Section):
    cpu: Annotated[float, BeforeValidator(no_flag), Field(ge=0.01)] = 1
    gpu: float | Literal["auto"] = "auto"
    gpu_memory: Annotated[float, BeforeValidator(no_flag), Field(ge=1, le=10_000)] | None = None
    """The gigabytes of one card. If it is given, torch is not asked about the GPUs before trials start."""
    pack: Annotated[Count, Field(le=32)] | None = None
    """How many trials one worker runs at once. Left out, it is measured on a card and 1 on a CPU."""
    gpu_hour_price: Annotated[float, BeforeValidator(no_flag), Field(ge=0, allow_inf_nan=False)] | None = None
    """What a whole card costs for an hour, in any currency. Only `plan` and the report read it."""

    @property
    def threads(self) -> int:
        return max(1, int(self.cpu))

    @field_validator("gpu", mode="before")
    @classmethod
    def _share_of_a_card(cls, value: Any) -> Any:
        if value != "auto" and not (type(value) in (int, float) and (value == 0 or 0.01 <= value <= 1)):
            raise ValueError("Give auto, 0, 1, or the fraction of a card that a trial takes, such as 0.25.")
        return value


def _named_view(view: Any) -> Any:
    return {"catalogue": view} if isinstance(view, str) else view


class Space(Section):
    name: str = "study"
    task: TaskSpec
    task_name: str | None = None
    """The task's name under `tasks`, in the space that is made for each of those."""
    embeddings: dict[str, Annotated[ViewSpec, BeforeValidator(_named_view)]] = Field(default_factory=dict)
    grid: dict[str, Any]
    exclude: list[dict[str, Any]] = Field(default_factory=list)
    """Each picks cells that the grid leaves out, as an override's `where` does."""
    search: dict[str, Any] = Field(default_factory=dict)
    samples: Count = 1
    sampler: Annotated[str, BeforeValidator(choice(*SAMPLERS))] = "random"
    budget: Annotated[float | None, BeforeValidator(or_none(seconds))] = None
    """In seconds."""
    fixed: dict[str, Any] = Field(default_factory=dict)
    overrides: list[Override] = Field(default_factory=list)
    asha: Asha = Asha()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
    precision: Literal["float32", "tf32", "bfloat16", "auto"] | None = None
    """Left out, it is the one that the study began with, or else the one that suits the cards, or else float32."""
    seed: Annotated[int, BeforeValidator(no_flag), Field(ge=0, lt=2**31)] = 0

    @property
    def title(self) -> str:
        return f"{self.name}/{self.task_name}" if self.task_name else self.name

    @property
    def grows(self) -> bool:
        """Whether its trials are drawn while the study runs."""
        return self.budget is not None or SAMPLERS[self.sampler].propose is not None

    def given(self, name: str) -> dict[Where, Any]:
        """Return what the space gives for a trial parameter, by each place that does."""
        sections: dict[Where, dict[str, Any]] = {(key,): getattr(self, key) for key in ("grid", "search", "fixed")}
        sections |= {("overrides", number, "set"): override.set for number, override in enumerate(self.overrides)}
        return {(*where, name): section[name] for where, section in sections.items() if name in section}

    def resolved(self) -> dict[str, Any]:
        """Return a document that would give this space again, with every default that applies."""
        task = self.task.model_dump(exclude_defaults=True)
        task |= self.task.model_dump(include={"language"}, exclude_unset=True)  # left out, it would be guessed
        brief = {
            "task": task | {"rules": self.task.rules.model_dump()},
            "embeddings": {
                name: view.model_dump(mode="json", exclude_defaults=True) for name, view in self.embeddings.items()
            },
        }
        return self.model_dump(mode="json", exclude=set() if self.task_name else {"task_name"}) | brief
