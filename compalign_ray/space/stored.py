"""The space that a study remembers, whose inputs may have moved since it ran."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError, StoreError
from compalign_ray.models.own.importing import allow_own_code
from compalign_ray.models.own.records import records_in
from compalign_ray.progress import Reporter
from compalign_ray.section import Where
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.loading import change_space, load_space, locations, names_a_space
from compalign_ray.space.task_set import TaskSet
from compalign_ray.store.earlier import study_files
from compalign_ray.store.location import is_s3
from compalign_ray.store.opening import open_study
from compalign_ray.store.study import TABLES, Study


def names_a_study(source: str) -> bool:
    """Say whether what `run` was given stands for a study, and not for a space."""
    if is_s3(source):
        return not source.endswith((".yaml", ".yml"))
    return not names_a_space(source) and os.path.isdir(os.path.expanduser(source))


def stored_space(location: str, changes: Sequence[str], reporter: Reporter) -> Expansion | TaskSet:
    """Return the space of a study's latest run, with its budget. Each change is what `--set` takes."""
    study = open_study(location, latest=True)
    description = study.description()
    if description is None:
        if "plan.json" in study.files.names(""):
            raise StoreError(f"{study.files.place('study.json')} is missing. Run `run SPACE --out {location}`.")
        raise InputError(f"{location} holds no study to resume. To start one there, give a SPACE and --out.")
    for name, code in records_in(description).items():
        allow_own_code([name], Path(code["folder"]))
    data = change_space(description["space"], changes)
    find_moved_inputs(data, study, reporter)
    return load_space(data, place="--set" if changes else study.files.place("study.json"))


def find_moved_inputs(
    data: dict[str, Any], study: Study, reporter: Reporter, is_read: Callable[[Where], bool] = lambda where: True
) -> None:
    """Change each path in a study's space to where that input is now, or refuse one that is gone."""
    out = study.files.location
    description = study.description() or {}
    stored = {where: section[where[-1]] for where, section in locations(description["space"])}
    for where, section in locations(data):
        recorded = section[where[-1]]
        if not is_read(where):
            continue
        is_corpus = where[0] != "embeddings"
        if is_corpus and (table := _stored_table(recorded, out)):
            section[where[-1]] = table
            continue
        if not os.path.isabs(recorded):
            continue
        # Unpickling runs code, so only the user may name such a file.
        may_replace = is_corpus or not section.get("pickle")
        is_remembered = stored.get(where) == recorded
        if may_replace and is_remembered and (copy := _copied_along(recorded, description.get("location", out), out)):
            reporter.note(f"{recorded} was moved or copied along with the study, so {copy} is read in its place.")
            section[where[-1]] = copy
            continue
        if os.path.exists(recorded):
            continue
        found = _moved(Path(recorded), out) if may_replace else None
        if found is None:
            change = f"{'.'.join(map(str, where))}=PATH"
            if isinstance(section, list):
                paths = ", ".join(["PATH"] * len(section))
                change = f"'{'.'.join(map(str, where[:-1]))}=[{paths}]', which lists all its files"
            raise InputError(
                f"The study read {recorded}, which is no longer there. Say where it is with --set {change}."
            )
        reporter.note(f"{recorded} is no longer there, so {found} is read in its place.")
        section[where[-1]] = str(found)


def _stored_table(recorded: str, out: str) -> str | None:
    """Return the place of a table that Python passed, if the study holds it. It goes wherever the study goes."""
    key = "/".join(recorded.split("/")[-2:])
    files = study_files(out)
    return files.place(key) if key.startswith(f"{TABLES}/") and files.walk(key) else None


def _copied_along(recorded: str, then: str, now: str) -> str | None:
    """Return the other file that stands to the study's folder `now` as the recorded one did to its folder `then`."""
    if is_s3(then) or is_s3(now):
        return None
    copy = os.path.normpath(os.path.join(now, os.path.relpath(recorded, then)))
    return copy if os.path.exists(copy) and os.path.realpath(copy) != os.path.realpath(recorded) else None


def _moved(recorded: Path, out: str) -> Path | None:
    """Look for the longest end of the recorded path in the study's folder, in those above it, and in this one."""
    bases = [Path.cwd()]
    if not is_s3(out):
        study = Path(out).resolve()
        bases = [study, *study.parents, *bases]
    ends = (Path(*recorded.parts[start:]) for start in range(1, len(recorded.parts)))
    return next((base / end for end in ends for base in bases if os.path.exists(base / end)), None)
