"""Which files of a folder or an archive are train, dev and test."""

import re
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import TypeVar

from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, is_about_data, members

Row = TypeVar("Row")
_SPLITS = {"train": "train", "dev": "dev", "val": "dev", "test": "test"}
_WORD = re.compile(r"(?<![a-z])(train|dev|val|test)(?:ing|el|elopment|id|idation)?(?:set)?(?![a-z])")
_PART = re.compile(r"(?:[-_.]?(?:part[-_]?)?\d+|[-_](?:part[-_]?)?[a-z]{1,2}(?![a-z]))+")
"""What follows the split's word in the name of a part, as in train-a, train-b-2 or train.part1."""
_WSJ_FILE = re.compile(r"wsj_(\d\d)\d\d\.mrg")
_WSJ = {**{f"{section:02d}": "train" for section in range(2, 22)}, "22": "dev", "23": "test"}
_SECTIONS = re.compile(r"(?<!\d)(?:(?P<train>0?2[-_]21)|(?P<dev>22)|(?P<test>23))(?!\d)")
_UNRELEASED = "not-to-release"
"""Universal Dependencies keeps its working files in this folder."""

Place = tuple[str, str | None]
"""A file's split and, if it is one of that split's parts, what its name shares with the others."""


def _by_word(name: PurePosixPath) -> Place | None:
    if section := _WSJ_FILE.fullmatch(name.name):
        return (_WSJ[section[1]], "wsj") if section[1] in _WSJ else None
    words = list(_WORD.finditer(name.name))
    if not words:
        return None
    end = words[-1].end()
    part = _PART.match(name.name, end)
    return _SPLITS[words[-1][1]], str(name.with_name(name.name[:end] + name.name[part.end() :])) if part else None


def _by_sections(name: PurePosixPath) -> Place | None:
    """The Penn Treebank's splits mostly go by their sections, as in 02-21.10way.clean."""
    sections = _SECTIONS.search(name.name)
    return (str(sections.lastgroup), None) if sections else None


def _by_folder(name: PurePosixPath) -> Place | None:
    word = _WORD.fullmatch(name.parent.name)
    return (_SPLITS[word[1]], str(name.parent)) if word else None


def candidates(path: Path, suffixes: Collection[str]) -> list[str]:
    """List the files that have one of `suffixes`."""
    names = [member.name for member in members(path)]
    return [
        name
        for name in names
        if set(PurePosixPath(name.lower()).suffixes or [""]) & set(suffixes)
        and not is_about_data(name)
        and (path.name == _UNRELEASED or _UNRELEASED not in PurePosixPath(name).parts)
    ]


def places_of(names: list[str]) -> dict[str, Place]:
    """Place the files by the first way of naming under which one is train. The only file there is, is train."""
    if len(set(names)) == 1:
        return {names[0]: ("train", None)}
    for rule in (_by_word, _by_sections, _by_folder):
        places = {name: place for name in names if (place := rule(PurePosixPath(name.lower())))}
        if any(split == "train" for split, _ in places.values()):
            return places
    return {}


def read_splits(path: Path, places: dict[str, Place], read: Callable[[str, Member], list[Row]]) -> list[Row]:
    """Join what `read` makes of each file and its split. A compressed copy beside a file is that file."""
    firsts: dict[str, Member] = {}
    rows: dict[str, list[Row]] = {}
    for member in members(path):
        if member.name not in places or member.name in rows:
            continue
        split, whole = places[member.name]
        key = PurePosixPath(member.name.lower()).name if whole == "wsj" else split
        first = firsts.setdefault(key, member)
        if first is not member and (whole in (None, "wsj") or places[first.name] != (split, whole)):
            raise InputError(f"{first.place} and {member.place} are both {split}. Join them, or move one away.")
        rows[member.name] = read(split, member)
    # An archive lists a split's parts in any order. The Journal's files stay in the order in which they come.
    order = sorted(rows, key=lambda name: "" if places[name][1] in (None, "wsj") else name)
    return [row for name in order for row in rows[name]]
