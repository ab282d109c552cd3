"""The Stanford Sentiment Treebank (Socher et al. 2013): a tree on each line, with a label from 0 to 4 at every node."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from compalign_ray.corpora.readers.brackets import Tree, parse_brackets
from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.split_files import candidates, places_of, read_splits
from compalign_ray.corpora.readers.text import lines
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member
from compalign_ray.models.trees.forest import NONE
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import LABEL

_FINE = ("very negative", "negative", "neutral", "positive", "very positive")
NAMES = {
    "fine": dict(zip("01234", _FINE, strict=True)),
    "binary": {"0": "negative", "1": "negative", "3": "positive", "4": "positive"},
}
"""For each target, the classes of the treebank's labels. The binary one leaves neutral sentences and phrases out."""
_TREE = re.compile(r"\s*\(\s*[0-4]\s+(\(|\S+\)\s*$)")
_NEGATIONS = {"not", "n't", "no", "never", "neither", "nor", "nothing", "none", "nobody"}


def _rows(target: str, split: str, member: Member) -> list[dict[str, Any]]:
    rows = []
    for number, line in lines(member):
        try:
            tree = parse_brackets(line, labelled=True)
            if odd := {str(label) for label in {tree.label, *filter(None, tree.labels)}} - set("01234"):
                raise ValueError(f"the label {min(odd)!r} is not one of 0 to 4")
        except ValueError as error:
            raise InputError(
                f"{member.place}, line {number}: {error}. Write one tree on each line, as in (3 (2 a) (3 film))."
            ) from None
        if label := NAMES[target].get(str(tree.label)):
            text = " ".join(tree.words)
            negated = any(word.lower() in _NEGATIONS for word in tree.words)
            slices = {"slice X but Y": _contrasts(tree), "slice negation": negated}
            rows.append({"split": split, "text": text, "label": label, "parse": line, **slices})
    return rows


def read_sst(path: Path, target: str) -> pa.Table:
    rows = read_splits(path, places_of(candidates(path, [".txt"])), partial(_rows, target))
    if not rows:
        raise InputError(f"{path} holds no trees in train.txt. Give trainDevTestTrees_PTB.zip or its folder.")
    return pa.Table.from_pylist(rows)


def _contrasts(tree: Tree) -> bool:
    """Say whether the longest phrases before and after a "but" differ, as negative, neutral or positive."""
    buts = [place for place, word in enumerate(tree.words) if word.lower() == "but"]
    if not buts:
        return False
    spans = {place: (place, place) for place in range(len(tree.words))}
    for node, parent in enumerate(tree.parents):  # a child's number is lower than its parent's
        if parent != NONE:
            both = (*spans[node], *spans.get(parent, ()))
            spans[parent] = min(both), max(both)
    longest_first = sorted(spans, key=lambda node: (spans[node][0] - spans[node][1], spans[node]))
    for but in buts:
        before = next((node for node in longest_first if spans[node][1] < but), None)
        after = next((node for node in longest_first if spans[node][0] > but), None)
        if before is not None and after is not None:
            x, y = (NAMES["binary"].get(str(tree.labels[node])) for node in (before, after))
            if x != y:
                return True
    return False


class Sst(FolderFormat):
    name = "sst"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {"fine": LABEL, "binary": LABEL}
    own_tokens = True
    labelled_phrases = True
    defaults: ClassVar[Mapping[str, Any]] = {"preprocess": "given"}

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_sst(path, str(target))

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        return list(dict.fromkeys(self.node_classes(task).values()))

    def node_classes(self, task: TaskKeys) -> Mapping[str, str]:
        return NAMES[str(task.target)]

    def default_trees(self, task: TaskKeys, *, binary: bool) -> str:
        return "given" if binary else "dependency"

    def tree_in(self, text: str) -> Tree | None:
        return parse_brackets(text, labelled=True) if _TREE.match(text) else None
