"""Find a study's inputs, which may have moved since it ran. `inputs` then checks their content."""

from collections.abc import Sequence
from typing import Any

from compalign_ray.errors import InputError, suggest
from compalign_ray.identity import view_names
from compalign_ray.progress import Reporter
from compalign_ray.space.loading import TASK_LOCATIONS, change_space
from compalign_ray.space.schema import Space
from compalign_ray.space.stored import find_moved_inputs
from compalign_ray.store.records import Trial
from compalign_ray.store.study import Study


def located_space(study: Study, trials: Sequence[Trial], changes: Sequence[str], reporter: Reporter) -> Space:
    """Return the study's space, with each input of `trials` at the place where it is now."""
    description = study.description() or {}
    # The study of one of several tasks has that one as its `task`.
    prefix = f"tasks.{description['space'].get('task_name')}."
    changes = ["task." + change.removeprefix(prefix) if change.startswith(prefix) else change for change in changes]
    for change in changes:
        _check_names_input(change.partition("=")[0], description["space"])
    data = change_space(description["space"], changes)
    views = [name for trial in trials for name in view_names(trial.params)]
    for name in views:
        if name not in data["embeddings"]:
            raise InputError(f"--set: the model reads the view {name}. Say where it is, instead of removing it.")
    find_moved_inputs(data, study, reporter, lambda where: where[0] == "task" or where[1] in views)
    return Space(**data)


def _check_names_input(key: str, space: dict[str, Any]) -> None:
    """Refuse a `--set` of anything but an input's place, since the model has been trained already."""
    known = [*(f"task.{name}" for name in TASK_LOCATIONS), *(f"embeddings.{name}" for name in space["embeddings"])]
    if ".".join(key.split(".")[:2]) not in known:
        raise InputError(f"--set {key}: `export` only takes KEY=PATH for an input that moved. {suggest(key, known)}")
