"""A task's texts and labels, in three splits."""

import json
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora import spellings
from compalign_ray.corpora.folds import UNTESTED, assign_folds, draw_folds
from compalign_ray.corpora.languages import language_notes
from compalign_ray.corpora.rows import COPY, contents, read_rows
from compalign_ray.corpora.splitting import hold_out, related, stratified
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.unlabelled import read_unlabelled
from compalign_ray.errors import InputError, suggest
from compalign_ray.identity import seed_for
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter

SPLITS = ("train", "dev", "test")
HELD_OUT = 0.1
"""The share of the training file that becomes dev, and again test, where the task has none."""
MAX_CLASSES = 2000
BLOCK = "block"
"""Under folds, this column numbers runs of rows that stay together in every fold, so that they are encoded once."""
INNER_FOLD = "inner fold"
"""In a small table's train split, this column has each row's fold for cross-validation inside train."""
INNER_FOLDS = 5
SMALL_DEV = 250
"""Train gets those folds if the dev split that was drawn from it has fewer rows than this."""
_LEAST_SPARED = 10
"""The fewest rows of a dev or test split that has only some of the classes, because all are small."""


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, pa.Table]
    """Each has the columns `text`, `label`, COPY and, for pairs, `text2`; and perhaps `parse`, `parse2` and slices.

    A treebank's `label` is empty, and it has the columns of `treebanks`.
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
        notes += _draw_fold(splits, task, task.folds, seed)
    draws_dev = not len(splits["dev"]) and task.dev_from == "train" and not task.reader.annotated
    notes += _draw_missing_splits(splits, task, seed)
    if task.reader.annotated:
        labels = task.reader.classes(task, splits["train"])
    _apply_limits(splits, labels, task, seed)
    if draws_dev and len(splits["dev"]) < SMALL_DEV and len(splits["train"]) < SMALL_DEV / HELD_OUT:
        splits["train"] = _with_inner_folds(splits["train"], task, seed)
    if task.reader.annotated:
        labels = sorted(pc.list_flatten(splits["train"]["names"]).unique().to_pylist())
    unlabelled = read_unlabelled(fetch(task.unlabelled, reporter), task) if task.unlabelled else None
    node_classes: dict[str | None, int] = {
        node: labels.index(name) for node, name in task.reader.node_classes(task).items()
    }
    corpus = Corpus(splits, labels, notes, unlabelled, node_classes)
    notes += _warnings(corpus, task)
    return corpus


def _source(task: TaskSpec) -> str:
    return task.train or task.path or task.reader.name


def _generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(seed_for(seed, purpose))


def _draw_fold(splits: dict[str, pa.Table], task: TaskSpec, count: int, seed: int) -> list[str]:
    """Make one fold the test split, the first unless `task.fold` names another, and return the notes for the user."""
    rows = splits["train"]
    classes = _classes_by_row(rows, task)
    folds = draw_folds(_strata(rows, task), _groups(rows, task), classes, count, HELD_OUT, _generator(seed, "folds"))
    if not np.isin(np.arange(count), folds.of_row).all():
        raise InputError(
            f"{_source(task)} has too few distinct rows or groups of each class to make {count} folds. "
            "Lower task.folds, or remove it."
        )
    names = folds.split_names((task.fold or 1) - 1)
    if len(splits["dev"]):
        names[names == "dev"] = "train"
    order = np.argsort(folds.blocks, kind="stable")
    rows = rows.append_column(BLOCK, pa.array(folds.blocks)).take(order)
    for name in np.unique(names).tolist():
        splits[name] = rows.filter(names[order] == name)
    if untested := int((folds.of_row == UNTESTED).sum()):
        return [f"{untested:,} rows are never tested, since they or their groups have a class that no other fold has."]
    return []


def _classes_by_row(rows: pa.Table, task: TaskSpec) -> list[list[str]]:
    return [list(task.kind.classes_in([label])) for label in rows["label"].to_pylist()]


def _with_inner_folds(rows: pa.Table, task: TaskSpec, seed: int) -> pa.Table:
    """Add the column INNER_FOLD, unless there are too few distinct rows or groups to fill every fold."""
    rng = _generator(seed, "inner folds")
    folds = assign_folds(_strata(rows, task), _groups(rows, task), _classes_by_row(rows, task), INNER_FOLDS, rng)
    return rows.append_column(INNER_FOLD, pa.array(folds)) if np.isin(np.arange(INNER_FOLDS), folds).all() else rows


def _draw_missing_splits(splits: dict[str, pa.Table], task: TaskSpec, seed: int) -> list[str]:
    """Move rows into test and dev where the files gave none, and return the notes for the user."""
    notes = []
    draws_test = not len(splits["test"])
    for name, parent in (("test", "train"), ("dev", task.dev_from)):
        if len(splits[name]):
            continue
        share = 0.5 if parent == "test" else HELD_OUT
        splits[parent], splits[name] = _divide(splits[parent], task, share, _generator(seed, name))
        if draws_test and not len(splits[name]) and name == "dev" and parent == "train":
            _share_test(splits, task, _generator(seed, "share"))
        if not len(splits[name]):
            other_fix = f"give task.{name}" if name in task.reader.keys else f"a {name} file"
            raise InputError(
                f"{_source(task)} has too few distinct rows of each class to make a {name} split. Train keeps one row "
                f"of every class, and the copies of a text or the rows of a group count as one. "
                f"Add rows, or {other_fix}."
            )
        if name not in task.reader.usually_lacks:
            notes.append(f"No {name} examples were found among the corpus's files, so a part of {parent} stands in.")
    return notes


def _share_test(splits: dict[str, pa.Table], task: TaskSpec, rng: np.random.Generator) -> None:
    """Test took the one row that each class can spare. Give it and dev some of those rows, and train the rest."""
    spare = splits["test"]
    wanted = HELD_OUT * (len(splits["train"]) + len(spare))
    if wanted < _LEAST_SPARED:
        return
    groups = np.unique(_groups(spare, task), return_inverse=True)[1]
    turns = rng.permutation(groups.max() + 1)[groups]
    count = min(round(wanted * (groups.max() + 1) / len(spare)), (groups.max() + 1) // 2)
    splits["test"] = spare.filter(turns < count)
    splits["dev"] = spare.filter((count <= turns) & (turns < 2 * count))
    splits["train"] = pa.concat_tables([splits["train"], spare.filter(turns >= 2 * count)])


def _class_counts(rows: pa.Table, task: TaskSpec) -> Counter[str]:
    return Counter(task.kind.classes_in(rows["label"].to_pylist()))


def check_labels(splits: dict[str, pa.Table], labels: list[str], task: TaskSpec) -> None:
    """Refuse a label of dev or test that no model could predict."""
    for name in ("dev", "test"):
        counts = _class_counts(splits[name], task)
        if strangers := sorted(counts.keys() - set(labels)):
            label = strangers[0]
            fix = "Correct it, or add training rows for it."
            if "leave_out" in task.reader.keys and isinstance(task.label, str):
                leave_out = json.dumps({task.label: strangers[:20]}, ensure_ascii=False)
                fix = f"Correct it, add training rows for it, or score without such rows: `leave_out: {leave_out}`."
            raise InputError(
                f"{getattr(task, name) or _source(task)}: the {name} split has the label {label!r}, which no training "
                f"row has, in {counts[label]:,} rows. {suggest(label, labels[:50])} {fix}"
            )


def _apply_limits(splits: dict[str, pa.Table], labels: list[str], task: TaskSpec, seed: int) -> None:
    for name in SPLITS:
        limit = getattr(task.limit, name)
        if not limit or limit >= len(splits[name]):
            continue
        if name == "train" and limit < len(labels):
            raise InputError(f"task.limit.train is {limit}, but there are {len(labels)} classes. Raise it.")
        kept = stratified(_strata(splits[name], task), limit, _generator(seed, f"limit {name}"))
        splits[name] = splits[name].filter(kept)


def check_classes(train: pa.Table, task: TaskSpec) -> None:
    """Refuse training labels from which nothing can be learned."""
    source = _source(task)
    if not len(train):
        raise InputError(f"{source}: the train split is empty. Check task.path.")
    labels = train["label"].to_pylist()
    if all(label == labels[0] for label in labels):
        raise InputError(
            f"{source}: every training row has the label {labels[0]!r}. A model needs two values or more; "
            "check task.label."
        )
    if (count := len(_class_counts(train, task))) > MAX_CLASSES:
        advice = ", or set `target: score` if they are numbers" if "score" in task.reader.kinds else ""
        raise InputError(f"{source} has {count:,} labels and the limit is {MAX_CLASSES:,}. Check task.label{advice}.")


def _strata(rows: pa.Table, task: TaskSpec) -> list[str]:
    return task.kind.strata(rows["label"].to_pylist())


def _groups(rows: pa.Table, task: TaskSpec) -> np.ndarray:
    """Number the rows that have to stay in one split: those of a group, and the copies of a text."""
    keys = [contents(rows) if task.rules.splitting == "exact-copies" else rows[COPY].to_pylist()]
    if "group" in rows.column_names:
        keys.append(rows["group"].to_pylist())
    return related(*keys)


def _divide(rows: pa.Table, task: TaskSpec, share: float, rng: np.random.Generator) -> tuple[pa.Table, pa.Table]:
    """Return the rows that stay and those held out."""
    held = hold_out(_strata(rows, task), _groups(rows, task), share, rng)
    return rows.filter(~held), rows.filter(held)


def _warnings(corpus: Corpus, task: TaskSpec) -> list[str]:
    notes = [
        f"{count:,} of the {len(corpus.splits[name]):,} {name} examples also stand in train, which flatters that score."
        for name, count in corpus.overlap().items()
        if count
    ]
    for name in ("dev",) if isinstance(task.folds, int) else ("dev", "test"):
        counts = _class_counts(corpus.splits[name], task)
        labels = corpus.splits[name]["label"].to_pylist()
        if getattr(task, name) and len(labels) > 1 and all(label == labels[0] for label in labels):
            notes.append(
                f"Every {name} row has the label {labels[0]!r}. If that only stands in for hidden labels, the {name} "
                f"score means nothing: remove task.{name}."
            )
        elif counts and (absent := sorted(set(corpus.labels) - counts.keys())):
            split = f"{name} split of fold {task.fold}" if task.fold else f"{name} split"
            notes.append(f"The {split} has no example of {len(absent)} of the classes: {', '.join(absent[:8])}.")
    if not task.reader.own_tokens:
        notes += language_notes(task.language, corpus.splits["train"]["text"])
    return notes + spellings.notes_on(corpus.labels)
