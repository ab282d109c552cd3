"""The convex baselines, against scikit-learn used in the usual way."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC

from compalign_ray import api
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.training.solvers import PROBLEMS, Problem
from tests.support import committed, run_here, tiny_space, write_csv

ODD = ["Ünïcode — “quotes”", "A", "tab\tand  spaces\nand lines", "!!!", "日本語のテキスト", "x" * 300]


def fitted(model, *changes):
    space = tiny_space(f"grid={{model: [{model}]}}", *changes)
    prepared = prepare(space, SILENT)
    learner = prepared.variants["plain"].learner(space.cells[0].trials[0])
    return learner, learner.advance(1), prepared


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weights", ["none", "balanced"])
@pytest.mark.parametrize(("model", "kinds"), [("ngram-linear", 2), ("bigram-linear", 1)])
def test_ngram_linear_is_scikit_learns_svm(model, kinds, classes, weights, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.choice(classes, 200, p=[0.7, 0.3] if classes == 2 else [0.6, 0.3, 0.1])
    rows = [
        (f"{rng.choice(ODD)} Class{(label + (rng.random() < 0.2)) % classes}y w{n % 17}", label)
        for n, label in enumerate(labels)
    ]
    task = f"task={{format: table, train: {write_csv(tmp_path / 't.csv', [('text', 'label'), *rows])}}}"
    learner, _, prepared = fitted(model, task, "fixed.C=0.5", f"fixed.class_weights={weights}")
    train, dev = (prepared.corpus.splits[name].to_pydict() for name in ("train", "dev"))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    features = make_union(*[words, characters][:kinds])
    counts = {label: train["label"].count(label) for label in train["label"]}
    shares = [len(train["label"]) / classes / counts[label] if weights == "balanced" else 1 for label in train["label"]]
    svm = LinearSVC(C=0.5).fit(features.fit_transform(train["text"]), train["label"], shares)
    expected = svm.decision_function(features.transform(dev["text"])).reshape(len(dev["text"]), -1)
    (batch,) = learner.task.batches("dev", None)
    scores = learner.model.predict(batch).numpy()[:, -expected.shape[1] :]
    np.testing.assert_allclose(scores / np.abs(scores).max(), expected / np.abs(expected).max(), atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_nb_linear_is_an_svm_on_log_count_ratios(classes, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (f"{rng.choice(ODD)} It isn't c{(label + (rng.random() < 0.2)) % classes}, w{n % 17} w{n % 17} n{n}!", label)
        for n, label in enumerate(rng.integers(classes, size=200))
    ]
    task = f"task={{format: table, train: {write_csv(tmp_path / 't.csv', [('text', 'label'), *rows])}}}"
    learner, _, prepared = fitted("nb-linear", task, "fixed.C=0.5")
    train, dev = (prepared.corpus.splits[name].to_pydict() for name in ("train", "dev"))
    terms = CountVectorizer(ngram_range=(1, 3), token_pattern=r"\w+'t|\w+|[^\w\s]", min_df=2, binary=True)
    x, y = terms.fit_transform(train["text"]).toarray(), np.array(train["label"], int)
    ratios = []
    for label in range(classes):
        p, q = 1 + x[y == label].sum(0), 1 + x[y != label].sum(0)
        ratios.append(np.log((p / p.sum()) / (q / q.sum())))
    r = ratios[1] if classes == 2 else np.abs(ratios).max(0)
    svm = LinearSVC(C=0.5).fit(normalize(x * r), y)
    expected = svm.decision_function(normalize(terms.transform(dev["text"]).toarray() * r))
    expected = expected.reshape(len(dev["text"]), -1)
    (batch,) = learner.task.batches("dev", None)
    scores = learner.model.predict(batch).numpy()[:, -expected.shape[1] :]
    np.testing.assert_allclose(scores / np.abs(scores).max(), expected / np.abs(expected).max(), atol=2e-3)
    # Train has folds, and scores out of those would come from ratios that have seen every label.
    assert learner.task.splits["train"].folds is not None
    assert not learner.out_of_fold()


def test_a_class_between_others_is_found_by_stacking_and_again_in_a_refit(tmp_path):
    rng = np.random.default_rng(0)
    drawn = rng.integers(40, size=(2100, 6))  # the word w7 is worth 7 points
    labels = np.digitize(drawn.sum(1), np.quantile(drawn.sum(1), [0.25, 0.5]))
    rows = [(" ".join(f"w{word}" for word in words), label) for words, label in zip(drawn, labels, strict=True)]
    task = f"task={{format: table, train: {write_csv(tmp_path / 't.csv', [('text', 'label'), *rows[:1700]])}}}"
    dev = f"task.dev={write_csv(tmp_path / 'dev.csv', [('text', 'label'), *rows[1700:]])}"
    learner, epoch, prepared = fitted("bigram-linear", task, dev, "fixed.C=0.1", "fixed.class_weights=balanced")

    train, dev = (prepared.corpus.splits[name].to_pydict() for name in ("train", "dev"))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    x, x_dev = words.fit_transform(train["text"]), words.transform(dev["text"])
    y, y_dev = np.array(train["label"], int), np.array(dev["label"], int)
    shares = (len(y) / 3 / np.bincount(y))[y]
    held = np.isin(np.arange(len(y)), np.argsort(y, kind="stable")[::5])
    first = LinearSVC(C=0.1).fit(x[~held], y[~held], shares[~held])
    second = LogisticRegression(C=10).fit(first.decision_function(x[held]), y[held], np.sqrt(shares[held]))
    svm = LinearSVC(C=0.1).fit(x, y, shares)
    expected = second.predict(svm.decision_function(x_dev))
    assert (epoch.dev.examples["prediction"] == expected).mean() > 0.99
    assert (expected == y_dev).mean() > svm.score(x_dev, y_dev)

    weight = learner.model.weight.clone()
    assert learner.repeat(1, epoch.measures)
    torch.testing.assert_close(learner.model.weight, weight)


def test_linear_probe_is_logistic_regression_on_mean_vectors():
    learner, epoch, prepared = fitted("linear-probe", "fixed.views=A", "fixed.C=0.7")
    variant = prepared.variants["plain"]

    def means(split):
        examples = variant.data.splits[split]
        return [variant.views["A"].matrix[text].mean(0) for text in np.split(examples.tokens, examples.starts[1:, 0])]

    peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.7)).fit(
        means("train"), learner.task.splits["train"].labels
    )
    np.testing.assert_allclose(epoch.dev.examples["probabilities"], peer.predict_proba(means("dev")), atol=2e-3)


def test_the_search_for_c_ends_where_neither_neighbour_is_better_on_dev():
    _, chosen, _ = fitted("linear-probe")
    for factor in (1 / 3, 3):
        assert fitted("linear-probe", f"fixed.C={chosen.measures['fit/C'] * factor}")[1].dev.score <= chosen.dev.score


def test_a_class_without_examples_is_never_predicted_and_shares_count_as_weights():
    features = np.array([[0.0], [1.0], [2.0], [3.0]])
    weight, bias = Problem("logistic", features, np.array([0, 0, 2, 2]), 3, None).solve(10)
    assert (features @ weight + bias).argmax(1).tolist() == [0, 0, 2, 2]
    shared = Problem("logistic", features, np.eye(3)[[0, 0, 2, 2]], 3, None).solve(10)
    np.testing.assert_allclose(shared[0], weight)


@pytest.mark.parametrize(
    ("problem", "classes", "targets", "class_weights"),
    [
        ("classes", 2, lambda scores: scores[:, :2].argmax(1), None),
        ("classes", 5, lambda scores: np.array([0, 1, 3, 4])[scores.argmax(1)], np.array([0.5, 3, 1, 1, 2])),
        ("classes", 4, lambda scores: (scores.argsort(1).argsort(1) > 1) / 2, None),
        ("labels", 4, lambda scores: scores > np.array([0, 1, 2, 99]), None),
        ("scores", 1, lambda scores: scores[:, :1], None),
    ],
    ids=["two classes", "weights and an absent class", "shares", "several labels", "a number"],
)
def test_features_in_a_tensor_are_solved_as_scikit_learn_solves_an_array(problem, classes, targets, class_weights):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(150, 12)).astype(np.float32)
    wanted = targets(features @ rng.normal(size=(12, 4)) + 2 * rng.normal(size=(150, 4)))
    theirs, ours = (
        PROBLEMS[problem]("logistic", given, wanted, classes, class_weights)
        for given in (features, torch.from_numpy(features))
    )
    for c in (0.03, 1, 0.003):
        with torch.no_grad():
            found = ours.solve(c)
        for part, expected in zip(found, theirs.solve(c), strict=True):
            np.testing.assert_allclose(part, expected, atol=3e-3)


@pytest.mark.slow
def test_they_have_one_trial_one_epoch_and_one_confirm_run_and_are_still_compared(tmp_path):
    changes = ("grid={model: [ngram-linear, linear-probe, sum-of-words]}", "confirm.seeds=3")
    snapshot = run_here(tiny_space(*changes), tmp_path)
    assert snapshot.complete
    assert "unequal" not in str(snapshot.plan.notes)
    summary = pq.read_table(tmp_path / "summary.parquet").to_pylist()
    assert [(row["trials"], row["seeds"], row["views"]) for row in summary] == [
        (1, 1, None),
        (1, 1, "A+B+C"),
        (2, 3, "A+B+C"),
    ]
    assert all(row["delta_low"] < row["delta"] < row["delta_high"] for row in summary[1:])
    assert [("95% interval" in sentence) for sentence in api.read(tmp_path).verdict[1:]] == [True, True]
    convex = {trial.id for trial in snapshot.trials() if trial.deterministic}
    run_here(tiny_space(*changes, "asha.max_epochs=4"), tmp_path)
    assert {key for key in committed(tmp_path) if key[0] in convex} == {(name, 1) for name in convex}
    assert len(convex) == 4


def test_a_space_of_n_grams_needs_no_embeddings_and_notices_what_tokens_do_not(tmp_path):
    def trial_ids(train, test):
        for name, word in (("train", train), ("test", test)):
            write_csv(
                tmp_path / f"{name}.csv", [("text", "label"), *((f"{word} {name} {n}", n % 2) for n in range(20))]
            )
        task = f"task={{format: table, train: {tmp_path}/train.csv, test: {tmp_path}/test.csv}}"
        space = tiny_space(task, "embeddings=null", "grid={model: [ngram-linear]}")
        return [trial.id for trial in run_here(space, tmp_path / "out").trials()]

    search, confirm = trial_ids("a,b!", "a,b!")
    assert trial_ids("a,b !", "a,b!")[0] != search
    assert [trial == old for trial, old in zip(trial_ids("a,b!", "a,b !"), (search, confirm), strict=True)] == [
        True,
        False,
    ]
