"""Which files of a folder or an archive are train, dev and test."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members

_SPLITS = {"train": "train", "dev": "dev", "val": "dev", "test": "test"}
_WORD = re.compile(r"(?<![a-z])(train|dev|val|test)(?:ing|el|elopment|id|idation)?(?:set)?(?![a-z])")
_WSJ_FILE = re.compile(r"wsj_(\d\d)\d\d\.mrg")
_WSJ = {**{f"{section:02d}": "train" for section in range(2, 22)}, "22": "dev", "23": "test"}


def split_of(member: Member, suffixes: Collection[str]) -> str | None:
    """By the last such word in the file's name, or by its section of the Wall Street Journal."""
    name = PurePosixPath(member.name.lower())
    if not set(name.suffixes or [""]) & set(suffixes):
        return None
    if section := _WSJ_FILE.fullmatch(name.name):
        return _WSJ.get(section[1])
    words = _WORD.findall(name.name)
    return _SPLITS[words[-1]] if words else None


def split_files(path: Path, suffixes: Collection[str]) -> Iterator[tuple[str, Member]]:
    """A split has one file, but for the Journal's many. A gzipped copy beside a file is that file."""
    seen: dict[str, Member] = {}
    for member in members(path):
        if split := split_of(member, suffixes):
            name = PurePosixPath(member.name.lower()).name
            first = seen.setdefault(name if _WSJ_FILE.fullmatch(name) else split, member)
            if first.name != member.name:
                raise InputError(f"{first.place} and {member.place} are both {split}. Join them, or move one away.")
            if first is member:
                yield split, member
