"""The convex baselines and a trial on a token view, each against what it replaces."""

import time

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.data import DATA
from benchmarks.measuring import cpu_seconds, show
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space


def prepared_space(name, folder, splits, *changes):
    files = [f"task.{split}={DATA / folder / split}.csv" for split in splits]
    space = load_space(name, [*files, *changes])
    prepared = prepare(space, SILENT)
    Encodings(prepared.variants.values()).complete(JobRunner("cpu").run_all, SILENT)
    return space, prepared


def scikit_learn(splits, strengths):
    """Return the test accuracy of the strength that is best on dev."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    train = features.fit_transform(splits["train"]["text"])
    models = [LinearSVC(C=c).fit(train, splits["train"]["label"]) for c in strengths]
    dev = features.transform(splits["dev"]["text"])
    best = max(models, key=lambda model: model.score(dev, splits["dev"]["label"]))
    return best.score(features.transform(splits["test"]["text"]), splits["test"]["label"])


def ngrams() -> None:
    space, prepared = prepared_space("banking77", "banking77", ["train", "test"], "grid={model: [ngram-linear]}")
    splits = {name: rows.to_pydict() for name, rows in prepared.corpus.splits.items()}
    rows = []
    for name, c, strengths in (("C = 1", 1.0, [1]), ("C chosen on dev", "auto", [1, 1 / 3, 3])):
        start = time.process_time()
        learner = prepared.variants["plain"].learner(space.cells[0].trials[0] | {"C": c})
        learner.advance(1)
        ours = learner.evaluate("test").score
        middle = time.process_time()
        theirs = scikit_learn(splits, strengths)
        seconds = (middle - start, time.process_time() - middle)
        rows.append(
            [name, f"{ours:.4f}", f"{theirs:.4f}", *(f"{s:.1f}" for s in seconds), f"{seconds[0] / seconds[1]:.2f}×"]
        )
    show("Banking77", ["", "Accuracy", "scikit-learn", "CPU s", "scikit-learn", "Ratio (at most 1.5)"], rows)


def token_views() -> None:
    grid = "grid={model: [lstm-classify, fine-tune]}"
    space, prepared = prepared_space("emotion", "tweeteval-emotion", ["train", "dev", "test"], grid)
    rows = []
    for cell in space.cells:
        learner = prepared.variants["plain"].learner(cell.trials[0])
        learner.step(first_batch(learner))  # loads the kernels
        epochs = min(space.space.asha.max_epochs, cell.trials[0].get("decay_epochs", space.space.asha.max_epochs))
        seconds = cpu_seconds(lambda learner=learner: learner.advance(1))
        rows.append([cell.name, f"{seconds:.1f}", epochs, f"{seconds * epochs:.0f}"])
    show("A trial on Emotion", ["Model", "CPU s an epoch", "Epochs", "CPU s"], rows)


def first_batch(learner):
    return next(learner.task.batches("train", np.random.default_rng(0)))


def main() -> None:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        ngrams()
        token_views()
