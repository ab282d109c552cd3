"""The Stanford Natural Language Inference corpus (Bowman et al. 2015), as JSON Lines or tab-separated text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.text import json_object, lines
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members

_FILE = re.compile(r"(?:^|[/_.-])(train|dev|test)\.(jsonl|txt)$")
_FIELDS = ("sentence1", "sentence2", "gold_label")
_NO_MAJORITY = "-"


def read_snli(path: Path) -> pa.Table:
    # The official archive has each split in both forms.
    names = {(m[1], m[2]): member.name for member in members(path) if (m := _FILE.search(member.name))}
    chosen = {names.get((split, "jsonl"), name): split for (split, _), name in names.items()}
    if "train" not in chosen.values():
        raise InputError(f"{path} holds no snli_1.0_train.jsonl or .txt. Give snli_1.0.zip or its folder.")
    rows = []
    for member in members(path):
        for number, record in _records(member) if member.name in chosen else ():
            for field in _FIELDS:
                if not isinstance(record.get(field), str):
                    raise InputError(f"{member.place}, line {number}: {field} is missing. Mend or remove the line.")
            if record["gold_label"] != _NO_MAJORITY:
                parses = (str(record.get(f"sentence{side}_binary_parse") or "") for side in "12")
                rows.append((chosen[member.name], *(record[field] for field in _FIELDS), *parses))
    columns = ("split", "text", "text2", "label", "parse", "parse2")
    return pa.table({name: pa.array([row[i] for row in rows], pa.string()) for i, name in enumerate(columns)})


def _records(member: Member) -> Iterator[tuple[int, dict[str, Any]]]:
    numbered = lines(member)
    if member.name.endswith(".jsonl"):
        return ((number, json_object(line, member.place, number)) for number, line in numbered)
    # Quotes are plain characters here, and need not be balanced.
    header = next(numbered, (0, ""))[1].split("\t")
    return ((number, dict(zip(header, line.split("\t"), strict=False))) for number, line in numbered)


class Snli(FolderFormat):
    name = "snli"
    text_columns = ("sentence1", "sentence2")
    own_tokens = True

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_snli(path)

    def default_trees(self, task: TaskKeys, *, binary: bool) -> str:
        return "given" if binary else "dependency"
