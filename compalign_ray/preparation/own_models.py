"""What a study remembers of its users' own models, so that an edit to one is noticed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from compalign_ray.models.finding import is_own, own_code
from compalign_ray.space.expansion import Expansion


@dataclass(frozen=True)
class OwnModel:
    folder: str
    """The folder from which it is imported."""
    first: str
    """The hash of the code that the study met first, which stays out of trial ids, as all code did in release 0.1."""
    latest: str

    @property
    def id_parts(self) -> list[str]:
        return [] if self.latest == self.first else [self.latest]


def stored_models(description: Mapping[str, Any] | None) -> dict[str, OwnModel]:
    """Read the own models from a study's description, by their names in the space."""
    return {name: OwnModel(**fields) for name, fields in (description or {}).get("own_models", {}).items()}


def current_models(expansion: Expansion, description: Mapping[str, Any] | None) -> dict[str, OwnModel]:
    """Bring the stored models up to date with the code that the space names now."""
    models = stored_models(description)
    for name in filter(is_own, expansion.models):
        code = own_code(name)
        first = models[name].first if name in models else code.digest()
        models[name] = OwnModel(str(code.folder), first, code.digest())
    return models


def edited_models(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Name the models whose code differs between two descriptions of a study."""
    current = stored_models(now)
    return [name for name, model in stored_models(before).items() if model.latest != current[name].latest]
