"""Find a study's inputs, which may have moved since it ran. `inputs` then checks their content."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError, suggest
from compalign_ray.identity import view_names
from compalign_ray.progress import Reporter
from compalign_ray.space.loading import TASK_LOCATIONS, change_space, locations
from compalign_ray.space.schema import Space
from compalign_ray.store.location import is_s3
from compalign_ray.store.records import Trial
from compalign_ray.store.study import Study


def located_space(study: Study, trials: Sequence[Trial], changes: Sequence[str], reporter: Reporter) -> Space:
    """Return the study's space, with each input of `trials` at the place where it is now."""
    description = study.description() or {}
    for change in changes:
        _check_names_input(change.partition("=")[0], description["space"])
    data = change_space(description["space"], changes).resolved()
    views = [name for trial in trials for name in view_names(trial.params)]
    for name in views:
        if name not in data["embeddings"]:
            raise InputError(f"--set: the model reads the view {name}. Say where it is, instead of removing it.")
    for where, section in locations(data):
        recorded = section[where[-1]]
        is_read = where[0] == "task" or where[1] in views
        if not is_read or not os.path.isabs(recorded) or os.path.exists(recorded):
            continue
        # Unpickling runs code, so only the user may name such a file.
        found = None if section.get("pickle") else _moved(Path(recorded), study.files.location)
        if found is None:
            raise InputError(
                f"The study read {recorded}, which is no longer there. "
                f"Say where it is with --set {'.'.join(map(str, where))}=PATH."
            )
        reporter.note(f"{recorded} is no longer there, so {found} is read in its place.")
        section[where[-1]] = str(found)
    return Space(**data)


def _check_names_input(key: str, space: dict[str, Any]) -> None:
    """Refuse a `--set` of anything but an input's place, since the model has been trained already."""
    known = [*(f"task.{name}" for name in TASK_LOCATIONS), *(f"embeddings.{name}" for name in space["embeddings"])]
    if ".".join(key.split(".")[:2]) not in known:
        raise InputError(f"--set {key}: `export` only takes KEY=PATH for an input that moved. {suggest(key, known)}")


def _moved(recorded: Path, out: str) -> Path | None:
    """Look for the longest end of the recorded path in the study's folder, in those above it, and in this one."""
    bases = [Path.cwd()]
    if not is_s3(out):
        study = Path(out).resolve()
        bases = [study, *study.parents, *bases]
    ends = (Path(*recorded.parts[start:]) for start in range(1, len(recorded.parts)))
    return next((base / end for end in ends for base in bases if os.path.exists(base / end)), None)
