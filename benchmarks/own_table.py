"""8,000 labelled rows through init, run, export and predict, against fastText's classifier, tf-idf and frozen MiniLM.

Each peer trains on the study's training rows and is tuned on its dev rows. All are scored on further rows from
the corpus's test split. It needs `pip install fasttext` and the extra `encoder`.
"""

import csv
import os
import pickle
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.data import DATA
from benchmarks.measuring import cli, cpu_seconds, megabytes, seconds, show
from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

ROWS, TIMED = 8000, 300
TASKS = {
    "SST sentences, 5 classes": {"format": "sst", "path": str(DATA / "sst"), "limit": {"train": ROWS}},
    "IMDB reviews": {
        "format": "imdb",
        "path": str(DATA / "imdb/aclImdb_labeled.tar.gz"),
        "limit": {"train": ROWS, "test": 2000},
    },
}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def columns(rows) -> tuple[list[str], np.ndarray]:
    return rows["text"].to_pylist(), np.array(rows["label"].to_pylist())


def best(candidates, texts, labels):
    return max(candidates, key=lambda model: np.mean(model.predict(texts) == labels))


def tfidf(train, dev, folder):
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
    features = words.fit_transform(train[0])
    linear = (LinearSVC(C=c).fit(features, train[1]) for c in (0.03, 0.1, 0.3, 1, 3))
    model = make_pipeline(words, best(linear, words.transform(dev[0]), dev[1]))
    return model.predict, len(pickle.dumps(model))


def minilm(train, dev, folder):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(MINILM, device="cpu")
    features = encoder.encode(train[0])
    linear = (LogisticRegression(C=c, max_iter=1000).fit(features, train[1]) for c in (0.3, 1, 3, 10, 30))
    model = best(linear, encoder.encode(dev[0]), dev[1])
    return lambda texts: model.predict(encoder.encode(texts)), sum(p.nbytes for p in encoder.parameters())


class FastText:
    def __init__(self, train, folder: Path, **options) -> None:
        import fasttext

        self.names, classes = np.unique(train[1], return_inverse=True)
        lines = [f"__label__{number} {self.plain(text)}" for text, number in zip(train[0], classes, strict=True)]
        (folder / "fasttext.txt").write_text("\n".join(np.random.default_rng(0).permutation(lines)))
        options |= {"wordNgrams": 2, "dim": 10, "thread": 1, "verbose": 0}
        self.model = fasttext.train_supervised(str(folder / "fasttext.txt"), **options)

    @staticmethod
    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    def predict(self, texts):
        labels = self.model.predict([self.plain(text) for text in texts])[0]
        return self.names[[int(label.removeprefix("__label__")) for (label,) in labels]]


def fast_text(train, dev, folder):
    model = best((FastText(train, folder, lr=lr, epoch=n) for lr in (0.1, 0.5) for n in (5, 10, 25)), *dev)
    model.model.save_model(str(folder / "fasttext.bin"))
    return model.predict, (folder / "fasttext.bin").stat().st_size


def product(folder: Path, splits) -> list[str]:
    """The commands as the manual gives them. Returns the seconds that each took."""
    for name in ("train", "test"):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(*columns(splits[name]), strict=True)])
    commands = [
        cli("init", "train.csv", "--vectors", DATA / "vectors/glove.zip"),
        cli("plan", "train.yaml"),
        cli("run", "train.yaml"),
        cli("export", "studies/train", "model"),
        cli("predict", "model", "test.csv"),
    ]
    with (folder / "commands.log").open("a") as log:
        run = partial(subprocess.run, cwd=folder, stdout=log, env=os.environ | {"COMPALIGN_CACHE": "cache"}, check=True)
        return [f"{seconds(partial(run, command)):.0f}" for command in commands]


def compare(name: str, task: dict, folder: Path) -> None:
    splits = load_corpus(TaskSpec(**task), 0, SILENT).splits
    show(f"{name}: seconds", ["init", "plan", "run", "export", "predict"], [product(folder, splits)])
    own = load_corpus(load_space(folder / "train.yaml").space.task, 0, SILENT).splits
    train, dev, (texts, labels) = columns(own["train"]), columns(own["dev"]), columns(splits["test"])
    model, rows = api.load_model(folder / "model"), []
    exported = (lambda new: model.predict(new).labels), sum(f.stat().st_size for f in (folder / "model").iterdir())
    makers = {model.description["cell"]: lambda *_: exported, "fastText": fast_text, "tf-idf": tfidf, "MiniLM": minilm}
    for who, make in makers.items():
        predict, size = make(train, dev, folder)
        score = np.mean(np.array(predict(texts)) == labels)
        rate = TIMED / cpu_seconds(partial(predict, texts[:: len(texts) // TIMED][:TIMED]))
        rows.append([who, f"{score:.3f}", megabytes(size), f"{rate:,.0f}"])
    show(f"{name}: {len(texts):,} test texts", ["Model", "Accuracy", "Size", "Texts a second"], rows)


def main() -> None:
    torch.set_num_threads(1)
    for name, task in TASKS.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(name, task, Path(folder))
