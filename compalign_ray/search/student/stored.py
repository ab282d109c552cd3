"""The lessons and the search trials that a study holds of one teacher's students."""

import hashlib
import re
from contextlib import suppress

from compalign_ray.store.records import STUDENT, Trial
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import decode, encode
from compalign_ray.training.lesson import Lesson

_RECORD = "lesson.json"


def lesson_name(key: str, further_texts: int) -> str:
    """Name the lesson's folder, which stands among the trials', since earlier results share those."""
    return f"lesson-{key}-{further_texts}"


def trial_prefix(key: str) -> str:
    return f"{STUDENT}-{key}-"


def lesson_sizes(study: Study, key: str) -> list[int]:
    """Return the number of further texts in each stored lesson."""
    found = (re.fullmatch(rf"lesson-{key}-(\d+)", name) for name in study.files.names("trials"))
    return [int(match[1]) for match in found if match and _RECORD in study.files.names(f"trials/{match[0]}")]


def write_lesson(study: Study, name: str, lesson: Lesson) -> None:
    data = lesson.dump()
    study.files.write(f"trials/{name}/lesson.safetensors", data)
    study.files.write(f"trials/{name}/{_RECORD}", encode({"sha256": hashlib.sha256(data).hexdigest()}))


def read_lesson(study: Study, name: str) -> Lesson | None:
    """Return None if it is missing or damaged."""
    key = f"trials/{name}/{_RECORD}"
    with suppress(ValueError, KeyError):
        checksum = decode(study.files.read(key) or b"", study.files.place(key))["sha256"]
        data = study.files.read(f"trials/{name}/lesson.safetensors") or b""
        if hashlib.sha256(data).hexdigest() == checksum:
            return Lesson.load(data)
    return None


def searched_trials(study: Study, key: str) -> list[Trial]:
    """Return the search trials that have ended, the earliest first."""
    trials = []
    for name in study.files.names("trials"):
        if name.startswith(trial_prefix(key)):
            with suppress(ValueError, TypeError):  # its description is missing or damaged
                trials.append(Trial(**decode(study.files.read(f"trials/{name}/trial.json") or b"", name)))
    histories = study.histories(trials)
    ended = [trial for trial in trials if histories[trial.id].epochs]
    return sorted(ended, key=lambda trial: histories[trial.id].epochs[0].finished_at)
