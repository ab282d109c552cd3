"""A study that is made of whole studies, each in a folder of its own. These parts are its folds, or its tasks."""

import re
from collections.abc import Iterable
from typing import Any

from compalign_ray.store.files import Files
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import encode

FOLDS = "folds"
TASKS = "tasks"
PART = rf"(?:/{TASKS}/[^/]+)?(?:/{FOLDS}/\d+)?"
"""This pattern matches the way from a study's folder to that of any of its parts."""


def fold_location(out: str, number: int) -> str:
    return f"{out.rstrip('/')}/{FOLDS}/{number}"


def task_location(out: str, name: str) -> str:
    """Return the folder of a task. The only task of a space with `task` has the empty name, and the study's folder."""
    return f"{out.rstrip('/')}/{TASKS}/{name}" if name else out


def curves_location(out: str, *, has_tasks: bool = False, has_folds: bool = False) -> str:
    """Return the folder under which TensorBoard finds the curves of all a study's trials."""
    folder = TASKS if has_tasks else FOLDS if has_folds else "tensorboard"
    return f"{out.rstrip('/')}/{folder}"


def fold_count(description: dict[str, Any] | None) -> int | None:
    """Return the number of folds that a study pools, or None if it pools none."""
    task = (description or {}).get("space", {}).get("task", {})
    return None if "fold" in task else task.get("folds")


def task_names(description: dict[str, Any] | None) -> list[str]:
    """Return the names under a study's `tasks`, in the space's order."""
    return list((description or {}).get("space", {}).get("tasks", {}))


def possible_wholes(location: str) -> Iterable[str]:
    """Yield the folders of the studies that `location` would be a part of, going by its name. The largest is first."""
    for pattern in (rf"(.+)/{TASKS}/[^/]+(?:/{FOLDS}/\d+)?", rf"(.+)/{FOLDS}/\d+"):
        if match := re.fullmatch(pattern, location):
            yield match[1]


class StudyOfParts(Study):
    """Its own folder has no trials, and only a description and the results over all parts."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.own_description = super().description() or {}

    @staticmethod
    def declare(files: Files, space: dict[str, Any], started_at: float, more: dict[str, Any]) -> None:
        """Say that a run of all parts begins. A part counts again once this run has reached it."""
        description = {"space": space, "started_at": started_at, "inputs": {}, "location": files.location}
        files.write("study.json", encode(description | more))

    def has_reached(self, part: Study) -> bool:
        """Say whether the last run has begun a part. Any other may still hold another space or other data."""
        return bool((part.description() or {}).get("started_at", 0) >= self.own_description["started_at"])
