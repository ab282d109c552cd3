"""Apply `--set` to a space's document."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import yaml

from compalign_ray.errors import InputError, suggest
from compalign_ray.section import Where
from compalign_ray.space.document import parse

PARAMETER_SECTIONS = ("grid", "search", "fixed")
EVERY_TASK = "*"


def apply_changes(data: dict[str, Any], changes: Sequence[str]) -> list[Where]:
    """Make each change, which is `key.key=value`, and return the places that were set."""
    changed: list[Where] = []
    for change in changes:
        dotted, equals, text = change.partition("=")
        if not equals or not dotted:
            raise InputError("--set takes key=value, as in --set asha.max_epochs=3.")
        try:
            value = parse(text)[0]
        except yaml.YAMLError:
            raise InputError(f"--set {dotted}: the value is not valid YAML. Check its brackets and quotes.") from None
        for keys in _places(data, dotted.split("."), removes=value is None):
            _clear_the_way(data, keys, removes=value is None)
            _set(data, keys, deepcopy(value))
            changed.append(tuple(keys))
    return changed


def _places(data: dict[str, Any], keys: list[str], *, removes: bool) -> list[list[str]]:
    """Return the places that the keys stand for. Only a whole task is added, so that a slip in a name makes none."""
    tasks = data.get("tasks")
    if keys[0] != "tasks" or len(keys) < 2 or not isinstance(tasks, dict):
        return [keys]
    if keys[1] == EVERY_TASK:
        return [["tasks", name, *keys[2:]] for name in tasks]
    if keys[1] not in tasks and (removes or len(keys) > 2):
        raise InputError(
            f"--set {'.'.join(keys)}: there is no task {keys[1]!r}. {suggest(keys[1], map(str, tasks))} "
            "To add one, set the whole of it, as in tasks.NAME={format: table, train: FILE}."
        )
    return [keys]


def _clear_the_way(data: dict[str, Any], keys: list[str], *, removes: bool) -> None:
    """Take a parameter that is set out of its other places, and a task that is removed out of the overrides."""
    if len(keys) != 2:
        return
    section, name = keys
    overrides = data["overrides"] if isinstance(data.get("overrides"), list) else []
    if section in PARAMETER_SECTIONS:
        others = [data.get(other) for other in PARAMETER_SECTIONS if other != section]
        for other in (*others, *(override.get("set") for override in overrides if isinstance(override, dict))):
            if isinstance(other, dict):
                other.pop(name, None)
    elif section == "tasks" and removes:
        for override in list(overrides):
            if isinstance(override, dict) and isinstance(where := override.get("where"), dict) and "task" in where:
                named = where["task"] if isinstance(where["task"], list) else [where["task"]]
                where["task"] = [task for task in named if str(task) != name]
                if not where["task"]:
                    overrides.remove(override)


def _set(data: dict[str, Any], keys: list[str], value: Any) -> None:
    *parents, last = keys
    section = data
    for key in parents:
        if isinstance(section.get(key), list):
            raise InputError(f"--set {'.'.join(keys)}: {key} is a list. Set the whole of it, as in {key}=[a, b].")
        if not isinstance(section.get(key), dict):
            section[key] = {}
        section = section[key]
    if value is None:
        section.pop(last, None)
    else:
        section[last] = value
