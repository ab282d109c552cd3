"""Import what a space names as `package.module:variable`."""

import importlib
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from compalign_ray.errors import suggest


def is_own(name: Any) -> bool:
    return isinstance(name, str) and ":" in name


def suggest_or_own(name: Any, known: Iterable[str]) -> str:
    """Act as `suggest`, for a key that also takes a user's own code. The name may be that of its file."""
    module = name.removesuffix(".py") if isinstance(name, str) else ""
    if not all(part.isidentifier() for part in module.split(".")):
        return suggest(name, known)
    return f"{suggest(name, known)} For your own code, name the module and its variable, as in {module}:entry."


def built_in(name: Any, known: Sequence[str]) -> str:
    """Return the name, or raise ValueError unless it is `known`. YAML's null counts as "none"."""
    name = "none" if name is None else name
    if name not in known:
        raise ValueError(suggest_or_own(name, known))
    return str(name)


def own_names_in(value: Any) -> list[str]:
    """Return the names of own code that stand anywhere in a value of a space."""
    if isinstance(value, dict):
        return own_names_in(list(value.values()))
    if isinstance(value, list):
        return [name for item in value for name in own_names_in(item)]
    return [value] if is_own(value) else []


def allow_own_code(names: Iterable[str], *folders: Path) -> None:
    """If any name is a user's own, let its module be found in `folders` or in the current folder."""
    if not any(map(is_own, names)):
        return
    for folder in (*folders, Path()):
        if str(folder.absolute()) not in sys.path:
            sys.path.append(str(folder.absolute()))


def import_own(name: str) -> Any:
    """Return the variable, or None if its module has no such variable. Raise ValueError if the import fails."""
    module, _, variable = name.partition(":")
    try:
        return getattr(importlib.import_module(module), variable, None)
    except Exception as error:  # whatever the user's module raises
        raise ValueError(f"Importing {module} failed ({error!r}). Put it beside the space, or install it.") from None


def find_own(name: str, kind: type, noun: str, call: str) -> Any:
    """Import the variable, and raise ValueError unless it is a `kind`, which is a `noun` that `call` makes."""
    found = import_own(name)
    if not isinstance(found, kind):
        module, _, variable = name.partition(":")
        raise ValueError(f"`{variable}` in {module} is not a {noun}. Write `{variable} = {call}` there.")
    return found
