"""SemEval-2010 task 8 (Hendrickx et al. 2010): the relation between two entities that are marked in a sentence."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.text import lines, unquoted
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs.archives import Member, members
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.relation import RELATION

_FILES = {"train_file.txt": "train", "test_file_full.txt": "test"}
_RELATIONS = (
    "Cause-Effect",
    "Component-Whole",
    "Content-Container",
    "Entity-Destination",
    "Entity-Origin",
    "Instrument-Agency",
    "Member-Collection",
    "Message-Topic",
    "Product-Producer",
)
LABELS = ("Other", *(f"{relation}({pair})" for relation in _RELATIONS for pair in ("e1,e2", "e2,e1")))
"""In the order that the metric `semeval-f1` counts on."""
_TAG = re.compile(r"(</?e[12]>)")
_SENTENCE = re.compile(r'\s*\d+\s+(".*")\s*')


def segments(text: str) -> list[str]:
    """Return what stands before, in, between, in and after the entities. Raises ValueError."""
    parts = _TAG.split(text)
    if parts[1::2] != ["<e1>", "</e1>", "<e2>", "</e2>"] or not (parts[2].strip() and parts[6].strip()):
        raise ValueError("mark two entities in this order, as in: The <e1>cup</e1> holds <e2>tea</e2>")
    return parts[::2]


def read_semeval(path: Path) -> pa.Table:
    rows = [
        {"split": split, "text": text, "label": label}
        for member in members(path)
        if (split := _FILES.get(Path(member.name).name.lower()))
        for text, label in _records(member)
    ]
    if not rows:
        raise InputError(f"{path} holds no sentences in TRAIN_FILE.TXT. Give the task's archive or its folder.")
    return pa.Table.from_pylist(rows)


def _records(member: Member) -> Iterator[tuple[str, str]]:
    numbered = ((number, line) for number, line in lines(member) if not line.lstrip().startswith("Comment"))
    for number, line in numbered:
        try:
            if not (match := _SENTENCE.fullmatch(line)):
                raise ValueError("give a number, a tab and a sentence in quotes")
            text = (unquoted(match[1]) if match[1].startswith('"""') else match[1])[1:-1]
            segments(text)
        except ValueError as error:
            raise InputError(f"{member.place}, line {number}: {error}.") from None
        number, label = next(numbered, (number + 1, ""))
        if (label := label.strip()) not in LABELS:
            raise InputError(f"{member.place}, line {number}: {label[:60]!r} is no relation. {suggest(label, LABELS)}")
        yield text, label


class SemEval(FolderFormat):
    name = "semeval"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {None: RELATION}
    usually_lacks = ("dev",)

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_semeval(path)

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        return list(LABELS)
