"""The files of a treebank, for the tasks `conllu` and `brackets`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora.readers import conllu, penn
from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.split_files import candidates, places_of, read_splits
from compalign_ray.corpora.readers.text import lines
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member
from compalign_ray.inputs.downloads import TREEBANK, download
from compalign_ray.progress import Reporter
from compalign_ray.tasks.brackets import BRACKETS
from compalign_ray.tasks.dependencies import DEPENDENCIES
from compalign_ray.tasks.kind import TaskKind

MAX_WORDS = 300
"""A longer training sentence is left out."""
MAX_CHART_WORDS = 500
"""The most words in a sentence whose brackets are scored. A chart's work grows with its cube."""
UNLABELLED = "X"
CONLLU_SUFFIXES = (".conllu", ".conll", ".conllx")
_PENN = (".mrg", ".txt", ".trees", ".ptb", ".clean", "")
_PUNCTUATION = {",", ":", ".", "``", "''"}
"""The tags that evalb leaves out."""


def _row(split: str, sentence: conllu.Sentence | penn.Bracketed, **columns: Any) -> dict[str, Any]:
    text = " ".join(sentence.words)
    return {"split": split, "text": text, "label": "", "words": sentence.words, "tags": sentence.tags, **columns}


def _table(rows: list[dict[str, Any]], path: Path, suffix: str) -> pa.Table:
    if not any(row["split"] == "train" and row["names"] for row in rows):
        raise InputError(f"{path} holds no training tree. Give a folder with a file such as train{suffix}.")
    return pa.Table.from_pylist(rows)


def read_conllu(path: Path) -> pa.Table:
    """`names` are each word's relation."""

    def rows(split: str, member: Member) -> list[dict[str, Any]]:
        sentences = conllu.sentences(lines(member), member.place)
        return [
            _row(split, sentence, heads=sentence.tree(member.place), names=sentence.relations) for sentence in sentences
        ]

    return _table(read_splits(path, places_of(candidates(path, CONLLU_SUFFIXES)), rows), path, CONLLU_SUFFIXES[0])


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
    dependencies = places_of(candidates(path, CONLLU_SUFFIXES))
    # Universal Dependencies puts a plain text beside each file.
    plain = {str(Path(name).with_suffix(".txt")) for name in dependencies}
    phrases = places_of([name for name in candidates(path, _PENN) if name not in plain and name not in dependencies])
    if phrases and len(dependencies) == 1 and "train" not in Path(min(dependencies)).name.lower():
        dependencies = {}  # it is a stray file beside Penn's trees

    def rows(split: str, member: Member) -> list[dict[str, Any]]:
        trees = (_projected if dependencies else _penn)(member)
        return [_bracket_row(split, member.place, tree, counted, target) for tree, counted in trees]

    return _table(read_splits(path, dependencies or phrases, rows), path, _PENN[0])


def _bracket_row(split: str, place: str, tree: penn.Bracketed, counted: list[bool], target: str) -> dict[str, Any]:
    if split != "train" and len(tree.words) > MAX_CHART_WORDS:
        raise InputError(
            f"{place}, line {tree.line}: the sentence that starts here has {len(tree.words):,} words, and "
            f"the limit is {MAX_CHART_WORDS}. Split it or remove it."
        )
    brackets = tree.brackets
    if target == "unlabelled":
        brackets = list(dict.fromkeys((start, end, UNLABELLED) for start, end, _ in brackets if end - start > 1))
    spans = [position for bracket in brackets for position in bracket[:2]]
    return _row(split, tree, spans=spans, names=[bracket[2] for bracket in brackets], counted=counted)


def withheld_notes(rows: pa.Table, source: str) -> list[str]:
    """Refuse a split in which most sentences have `_` for every word, and count them if there are fewer."""
    blank = pc.match_substring_regex(rows["text"], "^_( _)*$")
    counts = Counter(rows["split"].filter(blank).to_pylist())
    totals = Counter(rows["split"].to_pylist())
    for split in ("train", "dev", "test"):
        if 2 * counts[split] > totals[split]:
            raise InputError(
                f"{source}: {counts[split]:,} of the {totals[split]:,} {split} sentences have _ for every word. "
                "The treebank withholds its words for licence reasons. Merge them in as its README says."
            )
    if not counts:
        return []
    return [
        f"{counts.total():,} sentences have _ for every word, which the treebank withholds. They count as they are."
    ]


def english_treebank(reporter: Reporter) -> Path:
    """Download UD English EWT, and return its folder."""
    (folder,) = {download("ud-english-ewt", part, reporter).parent for part in TREEBANK}
    return folder


class _Treebank(FolderFormat):
    keys = ("path", "tags")
    own_tokens = True
    annotated = True
    defaults: ClassVar[Mapping[str, Any]] = {"preprocess": "given"}

    def check(self, task: TaskKeys) -> None:
        """Without a path, UD English EWT is downloaded."""

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        rows, notes = super().read(task, seed, reporter)
        notes += withheld_notes(rows, task.path or self.name)
        too_long = (pc.field("split") == "train") & (pc.list_value_length(pc.field("words")) > MAX_WORDS)
        if texts := rows.filter(too_long)["text"].to_pylist():
            notes.append(
                f"{len(texts):,} training sentences have more than {MAX_WORDS} words and are left out (the first "
                f"starts {texts[0][:40]!r})."
            )
            rows = rows.filter(~too_long)
        if "train" not in rows["split"].unique().to_pylist():
            raise InputError(f"{task.path}: every training sentence has more than {MAX_WORDS} words. Split them.")
        return rows, notes

    def official_copy(self, reporter: Reporter) -> Path:
        return english_treebank(reporter)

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
