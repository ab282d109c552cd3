"""Read a space, apply `--set`, and turn any fault into a message that names its place."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import Any

import pydantic
import yaml

from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs import demo
from compalign_ray.models.own.importing import allow_own_code, own_names_in
from compalign_ray.section import SpaceFault, Where
from compalign_ray.space.changes import PARAMETER_SECTIONS, apply_changes
from compalign_ray.space.document import parse
from compalign_ray.space.expansion import Expansion, expand
from compalign_ray.space.schema import Space
from compalign_ray.space.task_set import TaskSet, check_one_task, resolved_tasks, task_spaces
from compalign_ray.space.view_spec import ENCODER_KEYS
from compalign_ray.store.location import is_s3

SHIPPED = Path(__file__).parent.parent / "search_spaces"
MAX_BYTES = 2**20
TASK_LOCATIONS = ("path", "train", "dev", "test", "unlabelled", "parser")


def load_space(
    source: str | Path | dict[str, Any], changes: Sequence[str] = (), *, place: str = ""
) -> Expansion | TaskSet:
    """`source` is a YAML file, the name of a shipped space or a document. Each change is `key.key=value`.

    Messages call a document by its `place`, if it has one.
    """
    path = Path("space") if isinstance(source, dict) else _find(str(source))
    data, lines = (deepcopy(source), {}) if isinstance(source, dict) else _read(path)
    changed = apply_changes(data, changes)

    def was_set(where: Where) -> bool:
        return any(where[: len(keys)] == keys for keys in changed)

    allow_own_code(own_names_in([data.get(name) for name in (*PARAMETER_SECTIONS, "overrides")]), path.parent)
    try:
        data.setdefault("name", path.stem)
        check_one_task(data)
        for where, section in locations(data):
            base = Path.cwd() if was_set(where) or path.parent == SHIPPED else path.parent
            section[where[-1]] = _resolve(where, str(section[where[-1]]), base)
        return TaskSet.of(task_spaces(data, validate)) if "tasks" in data else expand(validate(data))
    except SpaceFault as fault:
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in fault.where).lstrip(".")
        known = [fault.where[:n] for n in range(len(fault.where), 0, -1) if fault.where[:n] in lines]
        place = f"{path}, line {lines[known[0]]}" if known else place or str(path)
        if was_set(fault.where) or (not known and any(keys[: len(fault.where)] == fault.where for keys in changed)):
            place = "--set"
        raise InputError(f"{place}: {keys}: {fault}") from None


def change_space(data: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    """Return the space that a study recorded, with `--set` applied. Only the paths that it sets have to exist."""
    changed = apply_changes(data, changes)
    try:
        for where, section in locations(data):
            if any(where[: len(keys)] == keys for keys in changed):
                section[where[-1]] = _resolve(where, str(section[where[-1]]), Path.cwd())
        return resolved_tasks(task_spaces(data, validate)) if "tasks" in data else validate(data).resolved()
    except SpaceFault as fault:
        place = "--set" if changes else "study.json"
        raise InputError(f"{place}: {'.'.join(map(str, fault.where))}: {fault}") from None


def names_a_space(source: str) -> bool:
    """Say whether `source` is a file, or the name of a shipped space."""
    return os.path.isfile(source) or source in _shipped()


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def _find(source: str) -> Path:
    shipped = _shipped()
    if is_s3(source):
        raise InputError("A space is a local file. Copy it here first; the data that it names may stay on S3.")
    if os.path.isfile(source):
        return Path(source)
    if source in shipped:
        return shipped[source]
    nearby = [*shipped, *map(str, Path(source).parent.glob("*.y*ml"))]
    raise InputError(f"{source} is not a space's file, a shipped space or a study's folder. {suggest(source, nearby)}")


def _read(path: Path) -> tuple[dict[str, Any], dict[Where, int]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 MB, so it is not a search space. Give the YAML file.")
    try:
        data, lines = parse(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}. Correct the YAML; indent with spaces.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML in UTF-8. Save it as UTF-8 text.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a search space, which has the keys task, embeddings and grid.")
    return data, lines


def task_sections(data: Mapping[str, Any]) -> list[tuple[Where, Any]]:
    """Return the mapping of each task's keys, with its place."""
    tasks = data.get("tasks")
    sections: list[tuple[Where, Any]] = [(("task",), data.get("task"))]
    sections += [(("tasks", name), keys) for name, keys in tasks.items()] if isinstance(tasks, Mapping) else []
    return [(where, keys) for where, keys in sections if isinstance(keys, Mapping)]


def locations(data: dict[str, Any]) -> Iterator[tuple[Where, Any]]:
    """Yield each key that names a file, with the mapping or the list that holds it."""
    views = data.get("embeddings")
    for (where, task), key in product(task_sections(data), TASK_LOCATIONS):
        if isinstance(task.get(key), list):
            yield from (((*where, key, number), task[key]) for number in range(len(task[key])))
        elif task.get(key) is not None:
            yield (*where, key), task
    for name, view in views.items() if isinstance(views, dict) else ():
        if isinstance(view, dict) and view.get("path") is not None:
            yield ("embeddings", name, "path"), view
        # Anything else is a name on the hub, which has one slash at most and does not start with one or a dot.
        for key in ENCODER_KEYS:
            if isinstance(view, dict) and str(view.get(key)).startswith((".", "/", "~")):
                yield ("embeddings", name, key), view


def _resolve(where: Where, location: str, base: Path) -> str:
    try:
        if location.startswith(demo.PREFIX) or is_s3(location):
            return location
    except InputError as error:
        raise SpaceFault(where, str(error)) from None
    path = Path(os.path.abspath(base / os.path.expanduser(location)))
    if not os.path.exists(path):
        close = difflib.get_close_matches(path.name, [sibling.name for sibling in path.parent.glob("*")], n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"A relative path starts from {base.absolute()}."
        raise SpaceFault(where, f"There is no file or folder {path}. {advice}")
    return str(path)


def validate(data: dict[str, Any]) -> Space:
    try:
        return Space.model_validate(data)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    where, cause = error["loc"], error.get("ctx", {}).get("error")
    if cause and isinstance(inner := cause.args[0], SpaceFault):
        raise SpaceFault((*where, *inner.where), str(inner))
    if cause:
        raise SpaceFault(where, str(cause))
    if error["type"] == "missing":
        raise SpaceFault(where, "This key is required. Add it.")
    rule = error["msg"].replace("Input should", "It should")
    if error["type"] in ("model_type", "dict_type"):
        rule = "It should hold keys and values"
    raise SpaceFault(where, f"{error['input']!r} is not valid. {rule}.")
