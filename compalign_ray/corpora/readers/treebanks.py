"""The files of a treebank, for the tasks `conllu` and `brackets`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from compalign_ray.corpora.readers import conllu, penn
from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.split_files import split_files, split_of
from compalign_ray.corpora.readers.text import lines
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members
from compalign_ray.inputs.downloads import TREEBANK, download
from compalign_ray.progress import Reporter
from compalign_ray.tasks.brackets import BRACKETS
from compalign_ray.tasks.dependencies import DEPENDENCIES
from compalign_ray.tasks.kind import TaskKind

MAX_WORDS = 300
"""In a sentence. A chart's work grows with its cube."""
UNLABELLED = "X"
_CONLLU = (".conllu", ".conll", ".conllx")
_PENN = (".mrg", ".txt", ".trees", ".ptb", ".clean", "")
_PUNCTUATION = {",", ":", ".", "``", "''"}
"""The tags that evalb leaves out."""


def _row(split: str, place: str, sentence: conllu.Sentence | penn.Bracketed, **columns: Any) -> dict[str, Any]:
    if len(sentence.words) > MAX_WORDS:
        raise InputError(
            f"{place}, line {sentence.line}: the sentence that starts here has {len(sentence.words):,} words, and "
            f"the limit is {MAX_WORDS}. Split it or remove it."
        )
    text = " ".join(sentence.words)
    return {"split": split, "text": text, "label": "", "words": sentence.words, "tags": sentence.tags, **columns}


def _table(rows: list[dict[str, Any]], path: Path, suffix: str) -> pa.Table:
    if not any(row["split"] == "train" and row["names"] for row in rows):
        raise InputError(f"{path} holds no training tree. Give a folder with a file such as train{suffix}.")
    return pa.Table.from_pylist(rows)


def read_conllu(path: Path) -> pa.Table:
    """`names` are each word's relation."""
    rows = [
        _row(split, member.place, sentence, heads=sentence.tree(member.place), names=sentence.relations)
        for split, member in split_files(path, _CONLLU)
        for sentence in conllu.sentences(lines(member), member.place)
    ]
    return _table(rows, path, _CONLLU[0])


def _penn(member: Member) -> Iterator[tuple[penn.Bracketed, list[bool]]]:
    for tree in penn.trees(lines(member), member.place):
        yield tree, [tag not in _PUNCTUATION for tag in tree.tags]


def _projected(member: Member) -> Iterator[tuple[penn.Bracketed, list[bool]]]:
    for sentence in conllu.sentences(lines(member), member.place):
        coarse = [tag.partition(" ")[0] for tag in sentence.tags]
        tags = [*map(conllu.finest, sentence.tags)]
        phrases = penn.projected(sentence.tree(member.place), coarse)
        yield penn.Bracketed(sentence.line, sentence.words, tags, phrases), [tag != "PUNCT" for tag in coarse]


def read_brackets(path: Path, target: str) -> pa.Table:
    """`names` are each bracket's category, `spans` their starts and ends in turn, and `counted` all but punctuation."""
    # Universal Dependencies puts a plain text beside each file.
    rows = []
    dependencies = any(split_of(member, _CONLLU) == "train" for member in members(path))
    for split, member in split_files(path, _CONLLU if dependencies else _PENN):
        for tree, counted in (_projected if dependencies else _penn)(member):
            brackets = tree.brackets
            if target == "unlabelled":
                brackets = list(
                    dict.fromkeys((start, end, UNLABELLED) for start, end, _ in brackets if end - start > 1)
                )
            spans = [place for bracket in brackets for place in bracket[:2]]
            names = [bracket[2] for bracket in brackets]
            rows.append(_row(split, member.place, tree, spans=spans, names=names, counted=counted))
    return _table(rows, path, _PENN[0])


class _Treebank(FolderFormat):
    keys = ("path", "tags")
    own_tokens = True
    annotated = True
    defaults: ClassVar[Mapping[str, Any]] = {"preprocess": "given"}

    def check(self, task: TaskKeys) -> None:
        """Without a path, UD English EWT is downloaded."""

    def official_copy(self, reporter: Reporter) -> Path:
        (folder,) = {download("ud-english-ewt", part, reporter).parent for part in TREEBANK}
        return folder

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        return sorted(train["names"].combine_chunks().flatten().unique().to_pylist())


class Conllu(_Treebank):
    name = "conllu"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {None: DEPENDENCIES}

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_conllu(path)


class Brackets(_Treebank):
    name = "brackets"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {"labelled": BRACKETS, "unlabelled": BRACKETS}

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_brackets(path, str(target))

    def own_tag(self, tag: str) -> str:
        return conllu.finest(tag)
