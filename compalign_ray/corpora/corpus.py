"""A task's texts and labels, in three splits."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora.readers import natural_logic, semeval, sick, sst, treebanks
from compalign_ray.corpora.readers.imdb import read_imdb
from compalign_ray.corpora.readers.snli import read_snli
from compalign_ray.corpora.readers.table import read_table
from compalign_ray.corpora.readers.unlabelled import read_unlabelled
from compalign_ray.corpora.splitting import hold_out, related, stratified
from compalign_ray.errors import InputError, suggest
from compalign_ray.identity import seed_for
from compalign_ray.inputs.archives import explained
from compalign_ray.inputs.cache import cached, fingerprint
from compalign_ray.inputs.downloads import CORPORA, TREEBANK, download, download_folder
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter
from compalign_ray.space.task import TREEBANKS, TaskSpec

SPLITS = ("train", "dev", "test")
HELD_OUT = 0.1
"""The share of the training file that becomes dev, and again test, where the task has none."""
MAX_CLASSES = 2000
_READERS: dict[str, Callable[..., pa.Table]] = {
    "imdb": read_imdb,
    "snli": read_snli,
    "sst": sst.read_sst,
    "sick": sick.read_sick,
    "semeval": semeval.read_semeval,
    "conllu": treebanks.read_conllu,
    "brackets": treebanks.read_brackets,
}
_LABELS = {"semeval": semeval.LABELS, "natural-logic": natural_logic.LABELS}
_REVISION = 3


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, pa.Table]
    """Each has the columns `text`, `label` and, for pairs, `text2`; and perhaps `parse`, `parse2` and slices.

    A treebank's `label` is empty, and it has the columns of `treebanks`.
    """
    labels: list[str]
    notes: list[str]
    unlabelled: pa.Array | None = None
    node_classes: dict[str | None, int] = field(default_factory=dict)
    """The class of each label that stands at the nodes of the parses."""

    def overlap(self) -> dict[str, int]:
        """How many examples of dev and of test also stand in train."""
        train = set(_contents(self.splits["train"]))
        return {name: sum(text in train for text in _contents(self.splits[name])) for name in SPLITS[1:]}


def text_columns(rows: pa.Table) -> list[str]:
    return [name for name in ("text", "text2") if name in rows.column_names]


def _contents(rows: pa.Table) -> list[tuple[str, ...]]:
    return list(zip(*(rows[name].to_pylist() for name in text_columns(rows)), strict=True))


def load_corpus(task: TaskSpec, seed: int, reporter: Reporter) -> Corpus:
    rows, notes = _read(task, seed, reporter)
    splits = {name: rows.filter(pc.field("split") == name) for name in SPLITS}
    source = task.train or task.path or task.format
    if task.format not in TREEBANKS:
        _check_classes(splits["train"], source)

    def rng(purpose: str) -> np.random.Generator:
        return np.random.default_rng(seed_for(seed, purpose))

    for name, parent in (("test", "train"), ("dev", task.dev_from)):
        if not len(splits[name]):
            share = 0.5 if parent == "test" else HELD_OUT
            splits[parent], splits[name] = _divide(splits[parent], task, share, rng(name))
            if task.format != "table" and (name == "test" or task.format not in ("imdb", "semeval")):
                notes.append(
                    f"No {name} examples were found among the corpus's files, so a part of {parent} stands in."
                )
        if not len(splits[name]):
            own = f"give task.{name}" if task.format == "table" else f"a {name} file"
            raise InputError(f"{source} has too few distinct rows to make a {name} split. Add rows, or {own}.")
    labels = _fixed_labels(task) or sorted(splits["train"]["label"].unique().to_pylist())
    for name in SPLITS[1:] if task.has_classes else ():
        for label in sorted(set(splits[name]["label"].unique().to_pylist()) - set(labels)):
            raise InputError(
                f"{getattr(task, name) or source}: the {name} split has the label {label!r}, which no training "
                f"row has. {suggest(label, labels[:50])} Correct it, or add training rows for it."
            )
    for name in SPLITS:
        if (limit := getattr(task.limit, name)) and limit < len(splits[name]):
            if name == "train" and limit < len(labels):
                raise InputError(f"task.limit.train is {limit}, but there are {len(labels)} classes. Raise it.")
            splits[name] = splits[name].filter(stratified(_strata(splits[name], task), limit, rng(f"limit {name}")))
    if task.format in TREEBANKS:
        labels = sorted(pc.list_flatten(splits["train"]["names"]).unique().to_pylist())
    unlabelled = read_unlabelled(fetch(task.unlabelled, reporter), task) if task.unlabelled else None
    names = sst.NAMES[str(task.target)] if task.format == "sst" else {}
    corpus = Corpus(splits, labels, notes, unlabelled, {key: labels.index(name) for key, name in names.items()})
    notes += _warnings(corpus, task)
    return corpus


def _fixed_labels(task: TaskSpec) -> list[str]:
    """Where their order means something."""
    if task.format == "sst":
        return list(dict.fromkeys(sst.NAMES[str(task.target)].values()))
    return list(sick.STEPS if task.graded else _LABELS.get(task.format, ()))


def _official_copy(name: str, reporter: Reporter) -> Path:
    if name in TREEBANKS:
        return download_folder("ud-english-ewt", TREEBANK, reporter)
    return download(name, CORPORA[name], reporter)


def _read(task: TaskSpec, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
    if task.format == "natural-logic":
        return natural_logic.generate_pairs(str(task.target), seed), []
    if task.format == "table":
        files = {name: getattr(task, name) for name in SPLITS if getattr(task, name)}
        parts = [read_table(fetch(location, reporter), name, task) for name, location in files.items()]
        return pa.concat_tables(rows for rows, _ in parts), [note for _, notes in parts for note in notes]
    path = fetch(task.path, reporter) if task.path else _official_copy(task.format, reporter)
    with explained(path), reporter.stage(f"Reading {path.name}"):
        target = [task.target] if task.target else []
        key = (task.format, target, _REVISION, fingerprint(path))
        return cached("corpora", key, lambda: _READERS[task.format](path, *target)), []


def _check_classes(train: pa.Table, source: str) -> None:
    labels = train["label"].unique().to_pylist()
    if not labels:
        raise InputError(f"{source}: the train split is empty. Check task.path.")
    if len(labels) == 1:
        raise InputError(
            f"{source}: every training row has the label {labels[0]!r}. A classifier needs two classes or more; "
            "check task.label."
        )
    if len(labels) > MAX_CLASSES:
        raise InputError(f"{source} has {len(labels):,} labels and the limit is {MAX_CLASSES:,}. Check task.label.")


def _strata(rows: pa.Table, task: TaskSpec) -> list[str]:
    """The classes, or a score's whole part."""
    return [label[0] if task.graded else label for label in rows["label"].to_pylist()]


def _divide(rows: pa.Table, task: TaskSpec, share: float, rng: np.random.Generator) -> tuple[pa.Table, pa.Table]:
    """Copies of one text stay on one side, as a group's rows do."""
    keys = [_contents(rows), *([rows["group"].to_pylist()] if "group" in rows.column_names else [])]
    held = hold_out(_strata(rows, task), related(*keys), share, rng)
    return rows.filter(~held), rows.filter(held)


def _warnings(corpus: Corpus, task: TaskSpec) -> list[str]:
    notes = [
        f"{count:,} of the {len(corpus.splits[name]):,} {name} examples also stand in train, which flatters that score."
        for name, count in corpus.overlap().items()
        if count
    ]
    for name in SPLITS[1:] if task.has_classes else ():
        if absent := sorted(set(corpus.labels) - set(corpus.splits[name]["label"].unique().to_pylist())):
            notes.append(f"{len(absent)} classes are too rare to have a {name} example: {', '.join(absent[:8])}.")
    spellings = Counter(label.casefold() for label in corpus.labels)
    if alike := [label for label in corpus.labels if spellings[label.casefold()] > 1]:
        notes.append(f"These labels differ only in case, and count as separate classes: {', '.join(alike[:8])}.")
    return notes
