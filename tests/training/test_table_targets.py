"""Several labels, and a number, as the target of a table."""

import csv
import io

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.metrics import METRICS
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.tasks.thresholds import CANDIDATES, choose_thresholds
from compalign_ray.training.solvers import PROBLEMS
from tests.encoders.tiny import tiny_encoder
from tests.support import invoke, read_study, run_here, tiny_space, write_csv

RNG = np.random.default_rng(0)
TRUE = RNG.random((300, 6)) < [0.5, 0.3, 0.1, 0.1, 0.03, 0.02]
LOGITS = 2 * TRUE + RNG.normal(-2, 1, TRUE.shape)


def test_the_metrics_are_those_of_scikit_learn_and_scipy():
    for found in (LOGITS > 0, LOGITS > 99):
        for average in ("micro", "macro"):
            expected = metrics.f1_score(TRUE, found, average=average, zero_division=0)
            assert METRICS[f"{average}-f1"](TRUE, found) == pytest.approx(expected)
    true = LOGITS[:, 0].round()
    found = true + LOGITS[:, 1].round(1)
    assert METRICS["spearman"](true, found) == pytest.approx(stats.spearmanr(true, found).statistic)
    assert METRICS["r2"](true, found) == pytest.approx(metrics.r2_score(true, found))


def test_no_other_threshold_is_better_on_dev():
    def f1(label, threshold):
        true = TRUE[:, label]
        found = LOGITS[:, label] >= threshold
        return 2 * (true & found).sum() / (true.sum() + found.sum())

    (shared,) = set(choose_thresholds(TRUE, LOGITS, "micro-f1"))
    assert f1(slice(None), shared) == max(f1(slice(None), other) for other in CANDIDATES)
    chosen = choose_thresholds(TRUE, LOGITS, "macro-f1")
    assert f1(1, chosen[1]) == max(f1(1, other) for other in CANDIDATES)
    assert chosen[4] == chosen[5]


def test_the_linear_baselines_solve_what_scikit_learn_solves():
    weight, bias = PROBLEMS["labels"]("hinge", LOGITS, TRUE.astype(np.float32), 6, None).solve(0.5)
    expected = OneVsRestClassifier(LinearSVC(C=0.5)).fit(LOGITS, TRUE).decision_function(LOGITS)
    np.testing.assert_allclose(LOGITS @ weight + bias, expected, atol=1e-3)
    weight, bias = PROBLEMS["scores"]("hinge", LOGITS[:, 1:], LOGITS[:, :1], 1, None).solve(0.5)
    expected = Ridge(alpha=2).fit(LOGITS[:, 1:], LOGITS[:, 0]).predict(LOGITS[:, 1:])
    np.testing.assert_allclose((LOGITS[:, 1:] @ weight + bias)[:, 0], expected, atol=1e-5)


def rows_of(target, count, seed):
    """Each of three words in the first text is a label, or adds to the score."""
    rng = np.random.default_rng(seed)
    for marks in rng.random((count, 3)) < 0.35:
        words = [word for word, mark in zip(("good1", "bad1", "good2"), marks, strict=True) if mark]
        text = " ".join(rng.permutation([*words, *(f"word{n}" for n in rng.integers(30, size=3))]))
        label = "|".join(sorted(words)) if target == "multi-label" else 1000 + marks @ [300, -200, 100]
        yield text, f"word{rng.integers(30)}", label


def space_of(folder, target, *changes, paired=False):
    paths = {
        split: write_csv(folder / f"{split}.csv", [("text", "other", "label"), *rows_of(target, count, seed)])
        for seed, (split, count) in enumerate({"train": 200, "dev": 60, "test": 60}.items())
    }
    keys = [f"task.{split}={path}" for split, path in paths.items()]
    if target == "multi-label":
        keys.append("task.label_separator='|'")
    if paired:
        keys.append("task.text2=other")
    views = "embeddings={A: {learn: 8}, B: {learn: 8}}"
    return tiny_space(f"task={{format: table, target: {target}}}", *keys, views, "search=null", "samples=1", *changes)


@pytest.mark.parametrize(("target", "paired"), [("multi-label", False), ("score", False), ("score", True)])
@pytest.mark.slow
def test_a_study_learns_reports_and_exports_what_predict_repeats(tmp_path, target, paired):
    changes = (
        "grid={model: [ngram-linear, sum-of-words]}",
        "fixed={lr: 0.03, batch_size: 16}",
        "confirm={seeds: 3, ensemble: true}",
    )
    snapshot = run_here(space_of(tmp_path, target, *changes, paired=paired), tmp_path / "out")
    assert f"test {snapshot.plan.metric}" in (tmp_path / "out/report.html").read_text()
    assert snapshot.plan.cells[-1].name == "ensemble"
    for cell in snapshot.plan.cells:
        api.export(tmp_path / "out", tmp_path / "model", cell=cell.name, refit=False)
        description = api.load_model(tmp_path / "model").description
        test = read_study(tmp_path / "out").snapshot().histories[description["trial"]].test
        rows = list(csv.DictReader(io.StringIO(invoke("predict", tmp_path / "model", tmp_path / "test.csv").stdout)))
        if target == "multi-label":
            names = description["labels"]
            true, found = (
                [[n in row[key].split("|") for n in names] for row in rows] for key in ("label", "prediction")
            )
            assert found == [[float(row[f"p_{name}"]) >= 0.5 for name in names] for row in rows]
            assert test.score == pytest.approx(metrics.f1_score(true, found, average="micro"))
            assert test.beside == pytest.approx({"macro-f1": metrics.f1_score(true, found, average="macro")})
        else:
            true, found = ([float(row[key]) for row in rows] for key in ("label", "prediction"))
            assert list(rows[0]) == ["text", "other", "label", "prediction"]
            assert test.score == pytest.approx(stats.pearsonr(true, found).statistic)
            assert test.beside["rmse"] == pytest.approx(metrics.root_mean_squared_error(true, found), rel=1e-4)
            assert test.beside["rmse"] < np.std(true) / 2
        assert test.score > 0.85


@pytest.mark.parametrize("target", ["multi-label", "score"])
@pytest.mark.slow
def test_every_classifier_takes_the_target(tmp_path, target):
    encoder = tiny_encoder(tmp_path / "encoder")
    models = [name for name, entry in CATALOGUE.items() if entry.output == "logits" and name != "su-rnn"]
    for model in ("contrastive-tune", "nb-linear"):
        with pytest.raises(InputError, match=f"{model} needs a task with one class for each example"):
            space_of(tmp_path, target, f"grid={{model: [{model}]}}")
        models.remove(model)
    if target == "score":
        models.remove("named-probe")
    views = f"embeddings={{A: {{words: {encoder}}}, B: {{learn: 8}}, P: {{encoder: {encoder}}}, D: {{train: doc2vec}}}}"
    changes = (f"grid={{model: [{', '.join(models)}]}}", views, "fixed={hidden: 4, latent: 4, trees: balanced}")
    space = space_of(
        tmp_path,
        target,
        *changes,
        "task.limit={train: 20, dev: 10, test: 10}",
        "asha={max_epochs: 1}",
        "confirm.seeds=0",
    )
    snapshot = run_here(space, tmp_path / "out")
    assert [cell.name for cell in snapshot.plan.cells if not snapshot.winner(cell)] == []


def test_a_linear_model_of_a_score_keeps_to_its_scale(tmp_path):
    """On a dev split of six rows, the correlation may rise for as long as the penalty does."""
    spreads = []
    for seed in range(4):
        space = space_of(tmp_path, "score", "grid={model: [ngram-linear]}", "fixed={}")
        write_csv(tmp_path / "dev.csv", [("text", "other", "label"), *rows_of("score", 6, 10 + seed)])
        learner = prepare(space, SILENT).variants["plain"].learner(space.cells[0].trials[0])
        learner.advance(1)
        examples = learner.evaluate("test").examples
        spreads.append(examples["prediction"].std() / examples["label"].std())
    assert min(spreads) > 0.8
