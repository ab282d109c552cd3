"""What a corpus format declares. Nothing outside its own module asks for a format by name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from compalign_ray.corpora.readers.brackets import Tree, parse_brackets
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import explained
from compalign_ray.inputs.cache import cached, fingerprint
from compalign_ray.inputs.downloads import CORPORA, download
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import LABEL

_REVISION = 4
"""Raise it when a reader would give other rows for the same files, which the cache holds."""


class Format(ABC):
    name: ClassVar[str]
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {None: LABEL}
    """The kind of task for each value of `task.target`, the default first."""
    keys: ClassVar[tuple[str, ...]] = ("unlabelled", "parser")
    """The keys of `task` that it takes, beside the common ones."""
    text_columns: ClassVar[tuple[str, ...]] = ("text",)
    """Its files' names for the text, or for the two texts of a pair."""
    own_tokens: ClassVar[bool] = False
    """Whether it offers `preprocess: given`."""
    annotated: ClassVar[bool] = False
    """Whether it is a treebank: its rows have the columns `words`, `tags` and `names`, and no label."""
    labelled_phrases: ClassVar[bool] = False
    """Whether the nodes of its parses have labels."""
    grows: ClassVar[bool] = False
    """Whether users append rows to it, so that its splits should be stable. A published corpus's are stratified."""
    usually_lacks: ClassVar[tuple[str, ...]] = ()
    """The splits that are drawn from train without a note to the user."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Trial parameters that suit it better than the usual ones."""
    parses_place: ClassVar[str] = ""
    """Where a message should say that its parses are, if they have a file of their own."""

    @abstractmethod
    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        """Return the rows, with the columns `split` and those of `Corpus.splits`, and any notes for the user."""

    def check(self, task: TaskKeys) -> None:  # noqa: B027
        """Raise ValueError if the task lacks a key that this format needs."""

    def usual_target(self, keys: Mapping[str, Any]) -> str | None:
        """Return the target of a task that names none, given its other keys before they are checked."""
        return next(iter(self.kinds))

    def generated(self, task: TaskKeys) -> bool:
        """Say whether the texts are made up, so that scores say nothing about real text."""
        return False

    def columns(self, task: TaskKeys) -> list[str]:
        return list(self.text_columns)

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        """Return the classes in their order."""
        return sorted(train["label"].unique().to_pylist())

    def node_classes(self, task: TaskKeys) -> Mapping[str, str]:
        """Return the class of each label that stands at the nodes of the parses."""
        return {}

    def default_trees(self, task: TaskKeys, *, binary: bool) -> str:
        """Return the source of trees for a network that needs binary ones, or for one that takes any."""
        return "dependency"

    def given_trees(self, task: TaskKeys, texts: list[str], parses: list[str]) -> list[Tree]:
        """Read each text's parse, whose leaves are the format's own tokens."""
        read = cache(lambda parse: parse_brackets(parse, labelled=self.labelled_phrases))
        trees = []
        for text, parse in zip(texts, parses, strict=True):
            try:
                trees.append(read(parse))
            except ValueError as error:
                fault = f"has a faulty parse: {error}" if parse else "has no parse"
                raise InputError(
                    f"{task.path or self.name}: the sentence {text[:60]!r} {fault}{self.parses_place}. "
                    "Mend that, or use `trees: dependency` and `preprocess: plain`."
                ) from None
        return trees

    def clean(self, text: str) -> str:
        """Do to a text from elsewhere what `read` does to the corpus's own."""
        return text

    def tree_in(self, text: str) -> Tree | None:
        """Return the tree, if a text given to `predict` is one in this format's notation.

        Raises ValueError if the text is surely meant as one, and is faulty.
        """
        if not text.lstrip().startswith("( "):
            return None
        try:
            return parse_brackets(text, labelled=False)
        except ValueError:
            return None

    def own_tag(self, tag: str) -> str:
        """Turn spaCy's UPOS and XPOS, with a space between, into a tag like this treebank's."""
        return tag


class FolderFormat(Format):
    """A format whose files lie in one folder or archive, which `task.path` names."""

    keys: ClassVar[tuple[str, ...]] = ("path", *Format.keys)

    @abstractmethod
    def read_folder(self, path: Path, target: str | None) -> pa.Table: ...

    def official_copy(self, reporter: Reporter) -> Path:
        return download(self.name, CORPORA[self.name], reporter)

    def check(self, task: TaskKeys) -> None:
        if task.path is None and self.name not in CORPORA:
            raise ValueError(f"The format {self.name} has no copy to download. Name its folder with `path`.")

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        path = fetch(task.path, reporter) if task.path else self.official_copy(reporter)
        with explained(path), reporter.stage(f"Reading {path.name}"):
            key = (self.name, [task.target], _REVISION, fingerprint(path))
            return cached("corpora", key, lambda: self.read_folder(path, task.target)), []
