"""The files of a treebank, for the tasks `conllu` and `brackets`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from compalign_ray.corpora.readers import conllu, penn
from compalign_ray.corpora.readers.split_files import split_files, split_of
from compalign_ray.corpora.readers.text import lines
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, members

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
        coarse, tags = [tag.partition(" ")[0] for tag in sentence.tags], [*map(conllu.finest, sentence.tags)]
        phrases = penn.projected(sentence.tree(member.place), coarse)
        yield penn.Bracketed(sentence.line, sentence.words, tags, phrases), [tag != "PUNCT" for tag in coarse]


def read_brackets(path: Path, target: str) -> pa.Table:
    """`names` are each bracket's category, `spans` their starts and ends in turn, and `counted` all but punctuation."""
    # Universal Dependencies puts a plain text beside each file.
    rows, dependencies = [], any(split_of(member, _CONLLU) == "train" for member in members(path))
    for split, member in split_files(path, _CONLLU if dependencies else _PENN):
        for tree, counted in (_projected if dependencies else _penn)(member):
            brackets = tree.brackets
            if target == "unlabelled":
                brackets = list(
                    dict.fromkeys((start, end, UNLABELLED) for start, end, _ in brackets if end - start > 1)
                )
            spans, names = (
                [place for bracket in brackets for place in bracket[:2]],
                [bracket[2] for bracket in brackets],
            )
            rows.append(_row(split, member.place, tree, spans=spans, names=names, counted=counted))
    return _table(rows, path, _PENN[0])
