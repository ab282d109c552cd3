"""SICK (Marelli et al. 2014), in the tab-separated files of SemEval-2014 task 1."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from compalign_ray.corpora.readers.brackets import parse_brackets
from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.text import QUOTED, lines
from compalign_ray.corpora.tables.labels import NUMBER
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import LABEL
from compalign_ray.tasks.score import SCORE

SICK_PARSES = "binary_parses.tsv"
"""The official files have no parses, but a file of them may lie in their folder."""
_FILE = re.compile(r"(?:^|[/_.-])(train|trial|dev|test_annotated|test)\.txt$", re.IGNORECASE)
_SPLITS = {"trial": "dev", "test_annotated": "test"}
_COLUMNS = {"relatedness": "relatedness_score", "entailment": "entailment_judgment"}
STEPS = ("1", "2", "3", "4", "5")
JUDGMENTS = ("contradiction", "entailment", "neutral")


def read_sick(path: Path, target: str) -> pa.Table:
    names = {match[1].lower(): member.name for member in members(path) if (match := _FILE.search(member.name))}
    # SICK_test.txt, which has no labels, often lies beside the annotated file.
    chosen = {name: split for split, name in {_SPLITS.get(key, key): names[key] for key in sorted(names)}.items()}
    if "train" not in chosen.values():
        raise InputError(f"{path} holds no SICK_train.txt. Give the folder that has it, with the trial and test files.")
    rows = []
    parses = {}
    for member in members(path):
        if member.name in chosen:
            for place, (first, second, label) in _records(member, "sentence_A", "sentence_B", _COLUMNS[target]):
                label = _checked(label.lower(), target, place)
                rows.append({"split": chosen[member.name], "text": first, "text2": second, "label": label})
        elif Path(member.name).name == SICK_PARSES:
            for place, (sentence, parse) in _records(member, "sentence", "binary_parse"):
                try:
                    parse_brackets(parse, labelled=False)
                except ValueError as error:
                    raise InputError(f"{place}: {error}. Write the parse as in ( ( A dog ) runs ).") from None
                parses[sentence] = parse
    if not rows:
        raise InputError(f"{path} holds no pair of sentences. Check task.path.")
    return pa.Table.from_pylist(
        [row | {"parse": parses.get(row["text"], ""), "parse2": parses.get(row["text2"], "")} for row in rows]
    )


def _checked(label: str, target: str, place: str) -> str:
    if target == "entailment" and label not in JUDGMENTS:
        raise InputError(f"{place}: {label!r} is not one of {', '.join(JUDGMENTS)}. Correct it.")
    if target == "relatedness" and not (NUMBER.fullmatch(label) and 1 <= float(label) <= len(STEPS)):
        raise InputError(f"{place}: {label!r} is not a score from 1 to 5. Correct it; write decimals with a point.")
    return label


def _cell(written: str) -> str:
    """Return a cell without the quotes that a spreadsheet, R or pandas put around it."""
    cell = written.strip()
    return cell[1:-1].replace('""', '"').strip() if QUOTED.fullmatch(cell) else cell


def _records(member: Member, *columns: str) -> Iterator[tuple[str, list[str]]]:
    numbered = lines(member)
    first, header = next(numbered, (1, ""))
    names = [_cell(name).lower() for name in header.split("\t")]
    if lacking := [column for column in columns if column.lower() not in names]:
        raise InputError(
            f"{member.place}, line {first}: the header has no {lacking[0]}. Separate the columns with tabs."
        )
    for number, line in numbered:
        if not any(map(_cell, line.split("\t"))):
            continue
        fields = dict(zip(names, line.split("\t"), strict=False))
        values = [_cell(fields.get(column.lower(), "")) for column in columns]
        if not all(values):
            raise InputError(f"{member.place}, line {number}: {columns[values.index('')]} is missing. Mend the line.")
        yield f"{member.place}, line {number}", values


class Sick(FolderFormat):
    name = "sick"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {"relatedness": SCORE, "entailment": LABEL}
    text_columns = ("sentence_A", "sentence_B")
    own_tokens = True
    defaults: ClassVar[Mapping[str, Any]] = {"head_hidden": 50}
    parses_place = f" in {SICK_PARSES}"

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_sick(path, str(target))

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        return list(STEPS) if task.target == "relatedness" else super().classes(task, train)

    def default_trees(self, task: TaskKeys, *, binary: bool) -> str:
        has_parses = os.path.isfile(f"{task.path}/{SICK_PARSES}")
        return "given" if binary and has_parses else "dependency"
