"""Every corpus in DATA that is a table of texts and labels, or that can be written as one."""

import csv
import gzip
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import train_test_split

from benchmarks.data import DATA
from compalign_ray.corpora.rows import read_rows, text_columns
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.progress import SILENT

RESULTS = Path(os.environ.get("COMPALIGN_RESULTS", "studies/first-runs")).absolute()
SCORES = {
    "accuracy": accuracy_score,
    "macro-f1": partial(f1_score, average="macro"),
    "micro-f1": partial(f1_score, average="micro"),
}
Splits = dict[str, list[tuple]]
"""The rows of each split. A row is a text, or two, and then its label."""


def rows_of(path: Path) -> list[tuple]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
        records = map(json.loads, file) if path.suffix == ".jsonl" else csv.DictReader(file)
        return [tuple(record.values()) for record in records]


def held_out(rows: list[tuple], share: float) -> list[list[tuple]]:
    return train_test_split(rows, test_size=share, stratify=[row[-1] for row in rows], random_state=0)


@dataclass(frozen=True)
class Table:
    name: str
    source: str | Callable[[], Splits]
    """A training file in DATA, with the test split and perhaps a dev split beside it, or a maker of their rows."""
    metric: str = "accuracy"

    def files(self) -> dict[str, Path]:
        train = DATA / self.source if isinstance(self.source, str) else self._written(self.source)
        files = {"train": train} | {split: train.with_stem(split) for split in ("dev", "test")}
        return {split: file for split, file in files.items() if file.exists()}

    def _written(self, make: Callable[[], Splits]) -> Path:
        folder = RESULTS / "tables" / self.name
        if not folder.exists():
            unfinished = folder.with_suffix(".part")
            unfinished.mkdir(parents=True, exist_ok=True)
            for split, rows in make().items():
                header = (*("text", "text2")[: len(rows[0]) - 1], "label")
                with open(unfinished / f"{split}.csv", "w", encoding="utf-8", newline="") as file:
                    csv.writer(file).writerows([header, *rows])
            unfinished.rename(folder)
        return folder / "train.csv"

    def rows(self, *splits: str) -> list[tuple]:
        return [row for split, file in self.files().items() if split in splits for row in rows_of(file)]

    def split(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return the texts and the labels of a split. Without a file for dev, that is a seeded tenth of train."""
        if name == "test" or "dev" in self.files():
            rows = self.rows(name)
        else:
            rows = held_out(self.rows("train"), 0.1)[name == "dev"]
        return [text for text, _ in rows], np.array([label for _, label in rows])


def unsplit(name: str) -> Splits:
    return dict(zip(("train", "test"), held_out(rows_of(DATA / name / "all.csv.gz"), 0.2), strict=True))


def recommendations() -> Splits:
    """Whether a reviewer recommends the garment, from the review's text alone."""
    files = {split: rows_of(DATA / f"clothing-reviews/{split}.csv.gz") for split in ("train", "dev", "test")}
    answers = {"0": "no", "1": "yes"}
    return {split: [(row[4], answers[row[6]]) for row in rows if row[4].strip()] for split, rows in files.items()}


def relations() -> Splits:
    """SemEval's sentences with their entities marked, in 19 plain classes. The official score is another."""
    files = {"train": "TRAIN_FILE.TXT", "test": "TEST_FILE_FULL.TXT"}
    example = re.compile(r'^\d+\t"(.*)"\n(.*)$', re.MULTILINE)
    return {split: example.findall((DATA / "semeval2010-task8" / file).read_text()) for split, file in files.items()}


def without_trees(format: str, path: str, **keys: str) -> Splits:
    table, _ = read_rows(TaskSpec.model_validate({"format": format, "path": str(DATA / path), **keys}), 0, SILENT)
    splits: Splits = {}
    for row in table.to_pylist():
        splits.setdefault(row["split"], []).append(tuple(row[name] for name in (*text_columns(table), "label")))
    return splits


BANKING = Table("banking77", "banking77/train.csv")
BANKING_10 = Table("banking77-10", "banking77/train-10.csv")
EMOTION = Table("emotion", "tweeteval-emotion/train.csv", "macro-f1")
CLINC = Table("clinc150", "clinc150/train.csv")
NLU = Table("nlupp", "nlupp-banking/train.jsonl", "micro-f1")
TABLES = [
    EMOTION,
    BANKING_10,
    NLU,
    Table("trec", "trec/train.csv"),
    *(Table(name, partial(unsplit, name)) for name in ("cr", "mpqa", "subj")),
    BANKING,
    CLINC,
    Table("sst", partial(without_trees, "sst", "sst")),
    Table("sick", partial(without_trees, "sick", "sick", target="entailment")),
    Table("snli", partial(without_trees, "snli", "snli")),
    Table("semeval", relations),
    Table("clothing", recommendations),
    Table("imdb", partial(without_trees, "imdb", "imdb/aclImdb_labeled.tar.gz")),
]
