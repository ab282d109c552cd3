"""Cheap cells for `choosing`: each is trained once, and answers a pool of rows from which dev splits are drawn."""

import csv
import gzip
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse, special
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from torch import nn

from benchmarks.data import DATA
from benchmarks.first_runs import RESULTS
from compalign_ray.training.solvers import Problem

FOLDS = 5
EPOCHS = 6
RATES = (2e-3, 6e-3, 2e-2)


@dataclass(frozen=True)
class Sample:
    """Rows of a corpus's training file. No test file is read."""

    name: str
    file: str
    rows: int
    train: int
    per_class: bool = False
    """Whether `rows` and `train` count the rows of each class."""

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the texts, their classes and their vectors from MiniLM."""
        with (gzip.open if self.file.endswith(".gz") else open)(DATA / self.file, "rt") as file:
            rows = list(csv.reader(file))[1:]
        rows = [rows[number] for number in np.random.default_rng(0).permutation(len(rows))]
        texts, names = np.array(rows)[self.firsts(np.array(rows)[:, 1], self.rows)].T
        path = RESULTS / f"choosing-{self.name}.npy"
        if not path.exists():
            from sentence_transformers import SentenceTransformer

            RESULTS.mkdir(parents=True, exist_ok=True)
            np.save(path, SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts.tolist()))
        return texts, np.unique(names, return_inverse=True)[1], np.load(path)

    def firsts(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Return the places of the first `count` rows, or of as many of each class."""
        seen: Counter[object] = Counter()
        places = []
        for place, label in enumerate(labels if self.per_class else np.zeros(len(labels))):
            seen[label] += 1
            if seen[label] <= count:
                places.append(place)
        return np.array(places)


@dataclass(frozen=True)
class Cells:
    train_labels: np.ndarray
    labels: np.ndarray
    """The pool's."""
    linear: list[list[tuple[np.ndarray, np.ndarray]]]
    """For each linear model and each C, its probabilities on the pool, and on train out of fold."""
    networks: list[np.ndarray]
    """For each network, probabilities of the shape (rates, search or confirm seed, epochs, pool, classes)."""


def train_cells(sample: Sample) -> Cells:
    texts, labels, vectors = sample.read()
    order = np.random.default_rng(0).permutation(len(labels))
    train = order[sample.firsts(labels[order], sample.train)]
    train = train[np.argsort(labels[train], kind="stable")]  # so that dealing them into folds stratifies
    pool = np.setdiff1d(order, train)
    vectors = (vectors - vectors[train].mean(0)) / np.sqrt(vectors[train].var(0).mean())
    kinds = ({"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)})
    ngrams = sparse.hstack(
        [TfidfVectorizer(sublinear_tf=True, **kind).fit(texts[train]).transform(texts) for kind in kinds], "csr"
    )
    words = CountVectorizer(max_features=500, binary=True, dtype=np.float32).fit(texts[train]).transform(texts)
    linear = [
        _linear("hinge", ngrams, labels, train, pool, (1.0,)),
        _linear("logistic", vectors, labels, train, pool, (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)),
    ]
    inputs = (vectors, np.hstack([vectors[:, :96], 3 * words.toarray()]))
    return Cells(labels[train], labels[pool], linear, [_network(each, labels, train, pool) for each in inputs])


def _linear(loss: str, features, labels, train, pool, strengths) -> list[tuple[np.ndarray, np.ndarray]]:
    classes = labels.max() + 1
    folds = np.arange(len(train)) % FOLDS
    parts = [(train, pool), *((train[folds != fold], train[folds == fold]) for fold in range(FOLDS))]
    problems = [(Problem(loss, features[fitted], labels[fitted], classes, None), asked) for fitted, asked in parts]
    found = []
    for c in strengths:
        scores = np.zeros((len(labels), classes), np.float32)
        for problem, asked in problems:
            weight, bias = problem.solve(c)
            scores[asked] = features[asked] @ weight + bias
        probabilities = special.softmax(scores, 1)
        found.append((probabilities[pool], probabilities[train]))
    return found


def _network(features: np.ndarray, labels: np.ndarray, train: np.ndarray, pool: np.ndarray) -> np.ndarray:
    inputs, targets = torch.from_numpy(features), torch.from_numpy(labels)
    classes = labels.max() + 1
    found = np.empty((len(RATES), 2, EPOCHS, len(pool), classes), np.float32)
    for trial, seed in np.ndindex(found.shape[:2]):
        torch.manual_seed(2 * trial + seed)
        model = nn.Sequential(nn.Dropout(0.3), nn.Linear(inputs.shape[1], 128), nn.Tanh(), nn.Linear(128, classes))
        optimizer = torch.optim.Adam(model.parameters(), RATES[trial], fused=True)
        for epoch in range(EPOCHS):
            model.train()
            for rows in torch.from_numpy(train)[torch.randperm(len(train))].split(64):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(inputs[rows]), targets[rows]).backward()
                optimizer.step()
            found[trial, seed, epoch] = model.eval()(inputs[pool]).softmax(1).detach()
    return found
