"""What a study remembers of its users' own models, so that it finds their code again and notices an edit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from compalign_ray.models.finding import is_own, own_code
from compalign_ray.space.expansion import Expansion


@dataclass(frozen=True)
class OwnModel:
    folder: str
    """The folder from which it is imported."""
    digest: str
    """The hash of its code, which is part of each of its trials' ids."""


def stored_models(description: Mapping[str, Any] | None) -> dict[str, OwnModel]:
    """Read the own models from a study's description, by their names in the space."""
    return {name: OwnModel(**fields) for name, fields in (description or {}).get("own_models", {}).items()}


def current_models(expansion: Expansion) -> dict[str, OwnModel]:
    """Describe the own models that the space names, as their code is now."""
    sources = {name: own_code(name) for name in filter(is_own, expansion.models)}
    return {name: OwnModel(str(code.folder), code.digest()) for name, code in sources.items()}


def edited_models(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Name the models whose code differs between two descriptions of a study."""
    current = stored_models(now)
    return [name for name, model in stored_models(before).items() if model.digest != current[name].digest]
