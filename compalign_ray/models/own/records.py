"""What a study or an export remembers of own code, so that it finds the code again and notices an edit."""

from collections.abc import Iterable, Mapping
from typing import Any

from compalign_ray.models.own.source import own_code

OWN_CODE = "own_code"
"""The key of the records in a description."""
Records = dict[str, dict[str, str]]
"""For each name, the `folder` from which it is imported and the `digest` of its code."""


def records_of(names: Iterable[str]) -> Records:
    """Describe the code as it is now. It has been imported already."""
    sources = {name: own_code(name) for name in names}
    return {name: {"folder": str(code.folder), "digest": code.digest()} for name, code in sources.items()}


def records_in(description: Mapping[str, Any] | None) -> Records:
    return (description or {}).get(OWN_CODE, {})


def edited(before: Records, now: Records) -> list[str]:
    """Name the code that both have, and that differs between them."""
    return [name for name, code in before.items() if name in now and code["digest"] != now[name]["digest"]]
