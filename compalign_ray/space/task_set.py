"""A space with `tasks`. It stands for one whole space for each task, and those differ only in their `task`."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from compalign_ray.errors import InputError, suggest
from compalign_ray.section import SpaceFault
from compalign_ray.space.expansion import Expansion, expand
from compalign_ray.space.schema import Space
from compalign_ray.store.records import DERIVED

MAX_NAME = 48
"""In characters, so that a name in any script fits the 255 bytes of a folder's name."""
T = TypeVar("T")


@dataclass(frozen=True)
class TaskSet:
    tasks: Mapping[str, Expansion]
    """By name, in the space's order."""

    @classmethod
    def of(cls, spaces: Mapping[str, Space]) -> "TaskSet":
        """Raises SpaceFault."""
        tasks = _checked_for_each(spaces, lambda name: _expand(spaces[name]))
        first, *others = (expansion.misfits for expansion in tasks.values())
        for name, misfit in first.items():
            if all(name in other for other in others):
                raise SpaceFault(misfit.fault.where, f"{name} suits none of the tasks. {misfit.fault}")
        return cls(tasks)

    @property
    def name(self) -> str:
        return next(iter(self.tasks.values())).name


def task_spaces(data: dict[str, Any], validate: Callable[[dict[str, Any]], Space]) -> dict[str, Space]:
    """Return the space of each task of a document that has `tasks`. Raises SpaceFault."""
    tasks = data["tasks"]
    if data.get("task") is not None:
        key = next(iter(data["task"]), "KEY") if isinstance(data["task"], dict) else "KEY"
        advice = f"A task's keys go in tasks.NAME, and --set 'tasks.*.{key}=...' changes every task."
        raise SpaceFault(("task",), f"A space has `task` or `tasks`, and not both. {advice}")
    if not isinstance(tasks, dict) or not tasks or isinstance(tasks.get("format"), str):
        raise SpaceFault(("tasks",), "Give each task under its name, as in `tasks: {reviews: {format: imdb}}`.")
    tasks = {str(name): keys for name, keys in tasks.items()}
    _check_names(tasks)
    shared = {key: value for key, value in data.items() if key != "tasks"}
    spaces = _checked_for_each(tasks, lambda name: validate(shared | {"task": tasks[name], "task_name": name}))
    _check_overrides(next(iter(spaces.values())), list(spaces))
    return spaces


def check_one_task(data: dict[str, Any]) -> None:
    """Refuse a `task` that holds named tasks, or a list of them. Raises SpaceFault."""
    task = data.get("task")
    items = task if isinstance(task, list) else task.values() if isinstance(task, dict) and "format" not in task else ()
    if any(isinstance(item, dict) and "format" in item for item in items):
        advice = "For several, write `tasks`, as in `tasks: {reviews: {format: imdb}}`."
        raise SpaceFault(("task",), f"`task` holds the keys of one task. {advice}")


def resolved_tasks(spaces: Mapping[str, Space]) -> dict[str, Any]:
    """Return a document that would give these spaces again."""
    documents = {name: space.resolved() for name, space in spaces.items()}
    shared = {key: value for key, value in next(iter(documents.values())).items() if key not in ("task", "task_name")}
    derived = {key: any(document["confirm"][key] for document in documents.values()) for key in DERIVED}
    tasks = {name: document["task"] for name, document in documents.items()}
    return {"name": shared["name"], "tasks": tasks} | shared | {"confirm": shared["confirm"] | derived}


class _TaskError(InputError):
    """Bad input, in a message that names its task already."""


@contextmanager
def in_task(name: str) -> Iterator[None]:
    """Name the task in any refusal of bad input. The only task of a space has no name."""
    try:
        yield
    except InputError as error:
        if not name or isinstance(error, _TaskError):
            raise
        raise _TaskError(f"Task {name}: {error}") from None


def each_task(tasks: Mapping[str, Expansion], work: Callable[[Expansion], T]) -> dict[str, T]:
    """Do the work for each task in turn, and name the task whose input is refused."""
    done = {}
    for name, expansion in tasks.items():
        with in_task(name):
            done[name] = work(expansion)
    return done


def _expand(space: Space) -> Expansion:
    expansion = expand(space)
    if any("task" in params for cell in expansion.cells for params in cell.trials):
        raise SpaceFault(("tasks",), "A model calls a parameter `task`, which is a column of the tables. Rename that.")
    return expansion


def _checked_for_each(names: Iterable[str], make: Callable[[str], T]) -> dict[str, T]:
    """Raise the first task's fault, and name that task unless they all have the same fault."""
    made, faults = {}, {}
    for name in names:
        try:
            made[name] = make(name)
        except SpaceFault as fault:
            faults[name] = fault
    if not faults:
        return made
    name, first = next(iter(faults.items()))
    if first.where[:1] == ("task",):
        raise SpaceFault(("tasks", name, *first.where[1:]), str(first))
    if not made and len({(fault.where, str(fault)) for fault in faults.values()}) == 1:
        raise first
    raise SpaceFault(first.where, f"Task {name}: {first}")


def _check_names(names: Iterable[str]) -> None:
    """A name becomes that of a folder, on a disk that may ignore case, and a part of a key for `--set`."""
    seen: dict[str, str] = {}
    for name in names:
        is_plain = all(character in "-_" or unicodedata.category(character)[0] in "LMN" for character in name)
        if not is_plain or not name[:1].isalnum() or len(name) > MAX_NAME:
            rule = f"Name a task with at most {MAX_NAME} letters, digits, - and _, and start with a letter or a digit."
            raise SpaceFault(("tasks", name), rule)
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
            raise SpaceFault(("tasks", name), f"On some disks, it would share a folder with {other}. Rename one.")


def _check_overrides(space: Space, names: list[str]) -> None:
    for number, override in enumerate(space.overrides):
        where = ("overrides", number, "where", "task")
        if override.tasks == []:
            raise SpaceFault(where, "The list is empty. Give at least one task.")
        for name in override.tasks or ():
            if name not in names:
                raise SpaceFault(where, f"`tasks` has no task {name!r}. {suggest(name, names)}")
