"""Tokens become ids. Train's words come first and test's last, so the test split moves no other word."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.corpus import INNER_FOLD, Corpus
from compalign_ray.corpora.label_names import as_text
from compalign_ray.corpora.readers.brackets import Tree
from compalign_ray.corpora.rows import text_columns
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tokens import annotation
from compalign_ray.corpora.tokens.reader import Parse, Reader, interleave, spelled
from compalign_ray.identity import digest
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.progress import Reporter
from compalign_ray.tasks.examples import LABEL_NAMES, UNLABELLED, Examples, Structure
from compalign_ray.tasks.tokens import BLANK, RESERVED_WORDS


@dataclass(frozen=True)
class Encoded:
    words: list[str]
    splits: dict[str, Examples]
    known: dict[str, int]
    """How many words there are once each split has been read."""
    inventory: Inventory = field(default_factory=Inventory)

    def train_counts(self) -> np.ndarray:
        counts = np.bincount(self.splits["train"].tokens, minlength=len(self.words))
        counts[BLANK] = 0
        return counts

    def content_hash(self, split: str) -> str:
        examples = self.splits[split]
        marks = [] if examples.roles is None else [examples.roles]
        marks += vars(examples.syntax).values() if examples.syntax else ()
        marks += (frames.counts, frames.predicates, frames.tags) if (frames := examples.frames) else ()
        return digest(self.words[: self.known[split]], examples.tokens, examples.lengths, examples.labels, *marks)

    def sentences(self, split: str) -> list[list[str]]:
        return spelled(self.words, self.splits[split].tokens, self.splits[split].lengths.ravel())


def split_texts(rows: pa.Table, column: str = "text") -> pa.Array:
    return interleave([rows[name.replace("text", column)].combine_chunks() for name in text_columns(rows)])


def name_texts(corpus: Corpus) -> pa.Array:
    return pa.array(map(as_text, corpus.labels), pa.large_string())


def fold_case(words: list[str]) -> np.ndarray:
    """Return, for each word, the id of the first that differs from it only in case."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(word.lower(), number) for number, word in enumerate(words)], np.int32)


def _given_trees(rows: pa.Table, task: TaskSpec) -> list[Tree]:
    if "words" in rows.column_names:  # and only they are wanted
        return [Tree(words, [], []) for words in rows["words"].to_pylist()]
    return task.reader.given_trees(task, split_texts(rows).to_pylist(), split_texts(rows, "parse").to_pylist())


def encode(
    corpus: Corpus,
    preprocess: str,
    task: TaskSpec,
    reporter: Reporter,
    structures: Iterable[Structure] = (),
    parser: Parse | None = None,
    *,
    label_names: bool = False,
) -> Encoded:
    """With `label_names`, those are a last split, whose words move no other."""
    vocabulary = {word: number for number, word in enumerate(RESERVED_WORDS)}

    def word_id(word: str) -> int:
        return vocabulary.setdefault(word, len(vocabulary))

    reader = Reader(
        preprocess, task.language, task.kind.entities, tuple(structures), word_id, reporter, keep=True, parser=parser
    )
    splits = {}
    known = {}
    for name, rows in corpus.splits.items():
        if name == "test" and (spare := corpus.unlabelled) is not None:
            plain = replace(reader, entities=False, structures=())
            splits[UNLABELLED] = plain.read(UNLABELLED, spare, np.zeros(len(spare), np.int64))[0]
            known[UNLABELLED] = len(vocabulary)
        labels = task.kind.targets(rows["label"].to_pylist(), corpus.labels)
        trees = _given_trees(rows, task) if preprocess == "given" else None
        splits[name] = reader.read(name, split_texts(rows), labels, trees, corpus.node_classes)[0]
        if tagging := task.kind.tagging:
            frames = tagging.frames(rows["label"].to_pylist(), rows["words"].to_pylist(), corpus.labels)
            splits[name] = replace(splits[name], frames=frames)
        if INNER_FOLD in rows.column_names:
            splits[name] = replace(splits[name], folds=rows[INNER_FOLD].to_numpy())
        known[name] = len(vocabulary)
    if label_names:
        labels = task.kind.targets(task.kind.one_of_each(corpus.labels), corpus.labels)
        splits[LABEL_NAMES] = replace(reader, structures=()).read(LABEL_NAMES, name_texts(corpus), labels)[0]
        known[LABEL_NAMES] = len(vocabulary)
    data = Encoded(list(vocabulary), splits, known)
    return _annotated(data, corpus, task, reporter) if task.reader.annotated else data


def _annotated(data: Encoded, corpus: Corpus, task: TaskSpec, reporter: Reporter) -> Encoded:
    def tags_of(split: str) -> list[str]:
        if task.tags == "given":
            return corpus.splits[split]["tags"].combine_chunks().flatten().to_pylist()
        tags = annotation.predict_tags(data.sentences(split), task.language, reporter, keep=True)
        return [task.reader.own_tag(tag) for tag in tags]

    tags = {name: tags_of(name) for name in corpus.splits}
    inventory = annotation.tag_inventory(tags["train"])
    splits = {
        name: replace(data.splits[name], syntax=annotation.syntax_of(rows, tags[name], corpus.labels, inventory))
        for name, rows in corpus.splits.items()
    }
    return replace(data, splits=splits, inventory=annotation.with_chains(inventory, splits["train"].tagged))
