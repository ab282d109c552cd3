"""The files of a treebank, for the tasks `conllu` and `brackets`."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from compalign_ray.corpora import conllu, penn
from compalign_ray.corpora.text import lines
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members

MAX_WORDS = 300
"""In a sentence. A chart's work grows with its cube."""
UNLABELLED = "X"
_SPLIT = re.compile(r"(?:^|[_.-])(train|dev|test)(?:[_.-]|$)|^wsj_(\d\d)\d\d\.mrg$")
_WSJ = {**{f"{section:02d}": "train" for section in range(2, 22)}, "22": "dev", "23": "test"}


def _files(path: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Member]]:
    """Where CoNLL-U files are, the plain texts that lie beside them are left out."""
    if any(member.name.lower().endswith(".conllu") for member in members(path)):
        suffixes = (".conllu",)
    found = False
    for member in members(path):
        name = PurePosixPath(member.name.lower())
        match = _SPLIT.search(name.name) if name.suffix in suffixes else None
        if match and (split := match[1] or _WSJ.get(match[2])):
            found |= split == "train"
            yield split, member
    if not found:
        raise InputError(f"{path} holds no file such as train{suffixes[0]}. Give the treebank's folder.")


def _row(split: str, place: str, sentence: conllu.Sentence | penn.Bracketed, **columns: Any) -> dict[str, Any]:
    if len(sentence.words) > MAX_WORDS:
        raise InputError(
            f"{place}, line {sentence.line}: the sentence that starts here has {len(sentence.words):,} words, and "
            f"the limit is {MAX_WORDS}. Split it or remove it."
        )
    text = " ".join(sentence.words)
    return {"split": split, "text": text, "label": "", "words": sentence.words, "tags": sentence.tags, **columns}


def _table(rows: list[dict[str, Any]], path: Path) -> pa.Table:
    if not any(row["split"] == "train" and row["names"] for row in rows):
        raise InputError(f"{path} holds no training tree. Check its train file.")
    return pa.Table.from_pylist(rows)


def read_conllu(path: Path) -> pa.Table:
    """`names` are each word's relation."""
    rows = [
        _row(split, member.place, sentence, heads=sentence.tree(member.place), names=sentence.relations)
        for split, member in _files(path, (".conllu", ".conll", ".conllx"))
        for sentence in conllu.sentences(lines(member), member.place)
    ]
    return _table(rows, path)


def _trees(member: Member) -> Iterator[penn.Bracketed]:
    if not member.name.lower().endswith(".conllu"):
        yield from penn.trees(lines(member), member.place)
        return
    for sentence in conllu.sentences(lines(member), member.place):
        coarse, tags = [tag.partition(" ")[0] for tag in sentence.tags], [*map(conllu.finest, sentence.tags)]
        yield penn.Bracketed(sentence.line, sentence.words, tags, penn.projected(sentence.tree(member.place), coarse))


def read_brackets(path: Path, target: str) -> pa.Table:
    """`names` are each bracket's category, and `spans` their starts and ends in turn."""
    rows = []
    for split, member in _files(path, (".txt", ".mrg", ".trees", ".ptb", ".clean", "")):
        for tree in _trees(member):
            brackets = tree.brackets
            if target == "unlabelled":
                brackets = list(
                    dict.fromkeys((start, end, UNLABELLED) for start, end, _ in brackets if end - start > 1)
                )
            spans, names = (
                [place for bracket in brackets for place in bracket[:2]],
                [bracket[2] for bracket in brackets],
            )
            rows.append(_row(split, member.place, tree, spans=spans, names=names))
    return _table(rows, path)
