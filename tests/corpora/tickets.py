"""Sixty generated support tickets, and ways to read a table of them."""

import json

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.readers.table import read_table
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.progress import SILENT

TOPICS = {"billing": "invoice", "delivery": "parcel", "login": "password"}
_FORMS = ("please help with the {} today", "my {} is wrong again, and nobody answers", "where has my new {} gone")
LABELS = list(TOPICS) * 20
TEXTS = [f"{_FORMS[n // 3 % 3].format(TOPICS[label])} (case {n})" for n, label in enumerate(LABELS)]
ROWS = list(zip(TEXTS, LABELS, strict=True))
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(path, **keys):
    """Return a file's texts with their labels, and the notes."""
    rows, notes = read_table(path, "train", TaskSpec(format="table", train=str(path), **keys))
    return list(zip(rows["text"].to_pylist(), rows["label"].to_pylist(), strict=True)), notes


def load(train, **keys):
    keys = {key: str(value) if key in ("dev", "test") else value for key, value in keys.items()}
    train = train if isinstance(train, list) else str(train)
    return load_corpus(TaskSpec(format="table", train=train, **keys), 0, SILENT)
