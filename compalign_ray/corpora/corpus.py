"""A task's texts and labels, in three splits."""

import json
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora import spellings
from compalign_ray.corpora.drawing import HELD_OUT, draw_fold, draw_missing_splits, inner_folds, subsample
from compalign_ray.corpora.languages import language_notes
from compalign_ray.corpora.rows import COPY, read_rows
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tracing import place_of
from compalign_ray.corpora.unlabelled import read_unlabelled
from compalign_ray.errors import InputError, first_few, suggest
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter

SPLITS = ("train", "dev", "test")
MAX_CLASSES = 2000
BLOCK = "block"
"""Under folds, this column numbers runs of rows that stay together in every fold, so that they are encoded once."""
INNER_FOLD = "inner fold"
"""In a small table's train split, this column has each row's fold for cross-validation inside train."""
INNER_FOLDS = 5
SMALL_DEV = 250
"""Train gets those folds if the dev split that was drawn from it has fewer rows than this."""


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, pa.Table]
    """Each has the columns `text`, `label`, COPY and, for pairs, `text2`; and perhaps `parse`, `parse2` and slices.

    A table's rows have the columns of `tracing`. A treebank's `label` is empty, and it has the columns of `treebanks`.
    """
    labels: list[str]
    notes: list[str]
    unlabelled: pa.Array | None = None
    node_classes: dict[str | None, int] = field(default_factory=dict)
    """The class of each label that stands at the nodes of the parses."""

    def blocks(self) -> dict[str, np.ndarray]:
        """Return each row's BLOCK, for the splits that have them."""
        return {name: rows[BLOCK].to_numpy() for name, rows in self.splits.items() if BLOCK in rows.column_names}

    def overlap(self) -> dict[str, int]:
        """Count the examples of dev and of test that have a copy in train."""
        train = self.splits["train"][COPY].to_numpy()
        return {name: int(np.isin(self.splits[name][COPY].to_numpy(), train).sum()) for name in SPLITS[1:]}


def load_corpus(task: TaskSpec, seed: int, reporter: Reporter) -> Corpus:
    if task.split_seed is not None:
        seed = task.split_seed
    rows, notes = read_rows(task, seed, reporter)
    splits = {name: rows.filter(pc.field("split") == name) for name in SPLITS}
    if not task.reader.annotated:
        check_classes(splits["train"], task)
    labels = task.reader.classes(task, splits["train"])
    check_labels(splits, labels, task)
    if isinstance(task.folds, int):
        notes += draw_fold(splits, task, task.folds, seed, BLOCK)
    draws_dev = not len(splits["dev"]) and task.dev_from == "train" and not task.reader.annotated
    notes += draw_missing_splits(splits, task, seed)
    if task.reader.annotated:
        labels = task.reader.classes(task, splits["train"])
    _apply_limits(splits, labels, task, seed)
    is_small = draws_dev and len(splits["dev"]) < SMALL_DEV and len(splits["train"]) < SMALL_DEV / HELD_OUT
    if is_small and (folds := inner_folds(splits["train"], task, INNER_FOLDS, seed)) is not None:
        splits["train"] = splits["train"].append_column(INNER_FOLD, pa.array(folds))
    if task.reader.annotated:
        labels = sorted(pc.list_flatten(splits["train"]["names"]).unique().to_pylist())
    unlabelled = read_unlabelled(fetch(task.unlabelled, reporter), task) if task.unlabelled else None
    node_classes: dict[str | None, int] = {
        node: labels.index(name) for node, name in task.reader.node_classes(task).items()
    }
    corpus = Corpus(splits, labels, notes, unlabelled, node_classes)
    notes += _warnings(corpus, task)
    return corpus


def _class_counts(rows: pa.Table, task: TaskSpec) -> Counter[str]:
    return Counter(task.kind.classes_in(rows["label"].to_pylist()))


def _named_counts(rows: pa.Table, task: TaskSpec) -> Counter[str]:
    """Count the classes as a user names them. A span's label is one class here, and not its two tags."""
    return task.kind.tally(rows["label"].to_pylist()) if task.kind.tagging else _class_counts(rows, task)


def check_labels(splits: dict[str, pa.Table], labels: list[str], task: TaskSpec) -> None:
    """Refuse a label of dev or test that no model could predict."""
    if task.kind.tagging:  # such a tag is one among a sentence's many, and counts as a miss
        return
    for name in ("dev", "test"):
        counts = _class_counts(splits[name], task)
        if strangers := sorted(counts.keys() - set(labels)):
            label = strangers[0]
            fix = "Correct it, or add training rows for it."
            if "leave_out" in task.reader.keys and isinstance(task.label, str):
                leave_out = json.dumps({task.label: strangers[:20]}, ensure_ascii=False)
                fix = f"Correct it, add training rows for it, or score without such rows: `leave_out: {leave_out}`."
            has_it = [label in task.kind.classes_in([given]) for given in splits[name]["label"].to_pylist()]
            raise InputError(
                f"{getattr(task, name) or task.source}: the {name} split has the label {label!r}, which no training "
                f"row has, in {counts[label]:,} rows{place_of(splits[name], has_it.index(True))}. "
                f"{suggest(label, labels[:50])} {fix}"
            )


def _apply_limits(splits: dict[str, pa.Table], labels: list[str], task: TaskSpec, seed: int) -> None:
    for name in SPLITS:
        limit = getattr(task.limit, name)
        if not limit or limit >= len(splits[name]):
            continue
        if name == "train" and limit < len(labels):
            raise InputError(f"task.limit.train is {limit}, but there are {len(labels)} classes. Raise it.")
        splits[name] = subsample(splits[name], task, limit, seed, name)


def check_classes(train: pa.Table, task: TaskSpec) -> None:
    """Refuse training labels from which nothing can be learned."""
    source = task.source
    if not len(train):
        raise InputError(f"{source}: the train split is empty. Check task.path.")
    labels = train["label"].to_pylist()
    if all(label == labels[0] for label in labels) and not task.kind.tagging:  # whose one label has many tags
        raise InputError(
            f"{source}: every training row has the label {labels[0]!r}. A model needs two values or more; "
            "check task.label."
        )
    if (count := len(_class_counts(train, task))) > MAX_CLASSES:
        advice = ", or set `target: score` if they are numbers" if "score" in task.reader.kinds else ""
        raise InputError(f"{source} has {count:,} labels and the limit is {MAX_CLASSES:,}. Check task.label{advice}.")


def _warnings(corpus: Corpus, task: TaskSpec) -> list[str]:
    notes = [
        f"{count:,} of the {len(corpus.splits[name]):,} {name} examples also stand in train, which flatters that score."
        for name, count in corpus.overlap().items()
        if count
    ]
    in_train = _named_counts(corpus.splits["train"], task)
    known = set(in_train if task.kind.tagging else corpus.labels)
    for name in ("dev",) if isinstance(task.folds, int) else ("dev", "test"):
        counts = _named_counts(corpus.splits[name], task)
        labels = corpus.splits[name]["label"].to_pylist()
        if getattr(task, name) and len(labels) > 1 and all(label == labels[0] for label in labels):
            notes.append(
                f"Every {name} row has the label {labels[0]!r}. If that only stands in for hidden labels, the {name} "
                f"score means nothing: remove task.{name}."
            )
        elif counts and (absent := sorted(known - counts.keys())):
            split = f"{name} split of fold {task.fold}" if task.fold else f"{name} split"
            notes.append(f"The {split} has no example of {len(absent)} of the classes: {first_few(absent)}.")
        if strangers := sorted(counts.keys() - known):
            listed = first_few(strangers)
            notes.append(f"Train lacks these labels of the {name} split, so they count as missed: {listed}.")
    if not task.reader.own_tokens:
        notes += language_notes(task.language, corpus.splits["train"]["text"])
    return notes + spellings.notes_on(in_train)
