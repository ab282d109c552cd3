"""The results of a study's earlier runs.

Trials are never rewritten, so a run's results are no more than its description, its plan and its test texts. Before a
run changes those, it copies them to `earlier/<n>`. That folder opens as a study, and reads the trials that all share.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from compalign_ray.progress import Reporter
from compalign_ray.store.files import Files
from compalign_ray.store.location import open_files
from compalign_ray.store.parts import PART
from compalign_ray.store.trial_files import decode, encode

EARLIER = "earlier"
WHOLE = "kept.json"
"""This file is the last to be written to `earlier/<n>` and the first to be deleted, so it marks a whole copy."""
UNFINISHED = "unfinished.json"
_SHARED = ("trials", "vectors", "tables", "index.json")
_INSIDE = re.compile(rf"(?P<study>.+)/{EARLIER}/(?P<number>\d+)(?P<part>{PART})")


@dataclass(frozen=True)
class Unfinished:
    """What a study notes from the moment that a run first changes it, until a run gives results."""

    results: int | None
    """The number of the copy that has the last finished results, if there are any."""
    since: int
    """The number of the first copy that was made after a run last finished."""

    @classmethod
    def read(cls, files: Files) -> "Unfinished | None":
        """Return the note, or None if it is missing or damaged, or if the results that it names have been deleted."""
        with suppress(ValueError, TypeError):
            note = cls(**decode(files.read(UNFINISHED) or b"", files.place(UNFINISHED)))
            if note.results is None or _is_whole(files, note.results):
                return note
        return None

    def write(self, files: Files) -> None:
        files.write(UNFINISHED, encode(vars(self)))


def _is_whole(files: Files, number: int) -> bool:
    return files.read(f"{EARLIER}/{number}/{WHOLE}") is not None


def earlier_numbers(files: Files) -> list[int]:
    """Return the numbers of the whole copies in a study, the latest first."""
    numbers = sorted((int(name) for name in files.names(EARLIER) if name.isdecimal()), reverse=True)
    return [number for number in numbers if _is_whole(files, number)]


def earlier_location(files: Files, number: int) -> str:
    return files.place(f"{EARLIER}/{number}")


def study_files(location: str) -> Files:
    """Open the files of a study, of one of its parts, or of an earlier run of either."""
    files = open_files(location)
    inside = _INSIDE.fullmatch(files.location)
    if inside and _is_whole(open_files(inside["study"]), int(inside["number"])):
        return EarlierFiles(files, open_files(inside["study"] + inside["part"]))
    return files


class EarlierFiles(Files):
    """An earlier run's own records, together with the trials and the vectors of the study that it belongs to."""

    def __init__(self, records: Files, study: Files) -> None:
        self.records = records
        self.study = study
        self.location = records.location

    def _holder(self, key: str) -> Files:
        return self.study if key.partition("/")[0] in _SHARED else self.records

    def place(self, key: str) -> str:
        return self._holder(key).place(key)

    def read(self, key: str) -> bytes | None:
        data = self._holder(key).read(key)
        # The copy has those checkpoints that a trial deletes if it is given more epochs.
        return self.records.read(key) if data is None and key.startswith("trials/") else data

    def names(self, folder: str) -> list[str]:
        return self._holder(folder).names(folder)

    def walk(self, key: str) -> list[str]:
        return self._holder(key).walk(key)

    def write(self, key: str, data: bytes) -> None:
        self.records.write(key, data)

    def create(self, key: str, data: bytes) -> bool:
        return self.records.create(key, data)

    def delete(self, key: str) -> None:
        self.records.delete(key)

    def copy(self, source: str, key: str) -> None:
        self.records.copy(source, key)

    def prune(self, folder: str) -> None:
        self.records.prune(folder)

    def exclusive(self, reporter: Reporter) -> AbstractContextManager[Callable[[], None]]:
        return self.records.exclusive(reporter)
