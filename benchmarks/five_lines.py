"""Is any five-line scikit-learn model ahead of a first run by more than its standard error?

Our side is `init`, `run --budget`, `export` and `predict`. Their side is fitted to every labelled row outside test, and
is not tuned. Its best model is picked by its test score, which favours it.
"""

import csv
import io
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.first_runs import FirstRun, kept, sides_parser
from benchmarks.measuring import cli, show
from benchmarks.peers import MINILM
from benchmarks.tables import SCORES, TABLES, Table

RESAMPLES = 200


@cache
def minilm():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, device="cpu")


WORDS = partial(TfidfVectorizer, ngram_range=(1, 2), sublinear_tf=True)
CHARACTERS = partial(TfidfVectorizer, analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
FEATURES = {
    "words": TfidfVectorizer,
    "bigrams": WORDS,
    "characters": CHARACTERS,
    "bigrams and characters": lambda: make_union(WORDS(), CHARACTERS()),
    "MiniLM": lambda: FunctionTransformer(lambda texts: minilm().encode(texts)),
}
CLASSIFIERS = {
    "LinearSVC": partial(LinearSVC, random_state=0),
    "logistic regression": partial(LogisticRegression, max_iter=1000),
    "logistic regression, C 30": partial(LogisticRegression, C=30, max_iter=1000),
}


def several_labels(table: Table) -> MultiLabelBinarizer | None:
    labels = [row[-1] for row in table.rows("train", "dev", "test")]
    return MultiLabelBinarizer().fit(labels) if isinstance(labels[0], list) else None


def targets(table: Table, labels: list) -> np.ndarray:
    binarizer = several_labels(table)
    return binarizer.transform(labels) if binarizer else np.array(labels)


def scored(table: Table, predicted: np.ndarray) -> dict:
    """Return the test score and its standard error, which comes from resampling the test rows."""
    truth = targets(table, [row[-1] for row in table.rows("test")])
    score = SCORES[table.metric]
    draws = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    return {"score": score(truth, predicted), "error": np.std([score(truth[rows], predicted[rows]) for rows in draws])}


def inputs(vectorizer, rows: list[tuple]):
    """A pair is [u, v, |u − v|, u · v]."""
    u, *second = (vectorizer.transform(list(texts)) for texts in list(zip(*rows, strict=True))[:-1])
    if not second:
        return u
    (v,) = second
    if sparse.issparse(u):
        return sparse.hstack([u, v, abs(u - v), u.multiply(v)], format="csr")
    return np.hstack([u, v, abs(u - v), u * v])


def theirs(table: Table, features: str) -> dict:
    train = table.rows("train", "dev")
    labels = targets(table, [row[-1] for row in train])
    results = {}
    with threadpool_limits(1):
        vectorizer = FEATURES[features]().fit([text for row in train for text in row[:-1]])
        train_inputs, test_inputs = inputs(vectorizer, train), inputs(vectorizer, table.rows("test"))
        for name, make in CLASSIFIERS.items():
            for weights in (None, "balanced") if table.metric == "macro-f1" else (None,):
                model = make(class_weight=weights)
                model = OneVsRestClassifier(model) if labels.ndim == 2 else model
                predicted = model.fit(train_inputs, labels).predict(test_inputs)
                results[", ".join(filter(None, (features, name, weights)))] = scored(table, predicted)
    return results


def ours(run: FirstRun) -> dict:
    command = cli("predict", run.model(), run.table.files()["test"], "--verbatim")
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()
    labels = [row["prediction"] for row in csv.DictReader(io.StringIO(printed, newline=""))]
    if several_labels(run.table):
        labels = [cell.split("|") if cell else [] for cell in labels]
    return scored(run.table, targets(run.table, labels)) | {"note": run.outcome()}


def compared(run: FirstRun, measure: Sequence[str]) -> list[str]:
    table = run.table
    results = [
        kept(f"{table.name}-five-lines-{name}", partial(theirs, table, name), wanted="theirs" in measure)
        for name in FEATURES
    ]
    models = {name: model for result in results for name, model in result.items()}
    row = [table.name, table.metric, "", "", "", "", ""]
    if models:
        name, best = max(models.items(), key=lambda named: named[1]["score"])
        row[2:4] = name + ("" if all(results) else " (so far)"), f"{best['score']:.3f} ± {best['error']:.3f}"
    if first := kept(f"{run.name}-predicted", partial(ours, run), wanted="ours" in measure):
        behind = models and best["score"] - first["score"] > best["error"]
        row[4:] = f"{first['score']:.3f}", "behind" if behind else "", first["note"]
    return row


def main(arguments: Sequence[str] = ()) -> None:
    parser = sides_parser(__doc__, TABLES)
    parser.add_argument("--budget", default="10m")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    rows = [compared(FirstRun(table, options.budget), options.measure) for table in options.tables]
    header = ["Corpus", "Metric", "The best five lines", "Their score", f"--budget {options.budget}", "", ""]
    show("Beside five lines of scikit-learn", header, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
