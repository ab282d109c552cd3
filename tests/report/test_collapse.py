"""A model that gives every text one answer is no result."""

import numpy as np
import pytest
from sklearn import metrics

from compalign_ray import api
from compalign_ray.report.majority import majority_of
from compalign_ray.space.loading import load_space
from tests.report.made_up import MadeUp, guesses, write_study
from tests.support import invoke, run_here, write_csv

LABELS = np.array([0] * 160 + [1] * 40)
CONSTANT = MadeUp({"model": "constant"}, np.zeros((3, 200), int), dev=0.9, predict_ms=0.1, collapsed=(0, 1, 2))

STRATIFIED = {"format": "table", "rules": {"splitting": "like-copies"}}


def test_a_collapsed_cell_is_marked_and_never_recommended_or_tied(tmp_path):
    rng = np.random.default_rng(0)
    weaker = MadeUp({"model": "weaker"}, guesses(rng, LABELS, 0.65), dev=0.7, predict_ms=5.0)
    erratic = MadeUp({"model": "erratic"}, guesses(rng, LABELS, 0.65), dev=0.6, predict_ms=5.0, collapsed=(2,))
    write_study(tmp_path, [CONSTANT, weaker, erratic], LABELS)
    tables = api.read(tmp_path)
    summary = tables.summary.to_pydict()
    assert summary["collapsed"] == [True, False, False]
    assert summary["recommended"] == [False, True, False]
    assert summary["tied_for_best"] == [False, True, True]
    assert summary["majority_score"] == [0.8] * 3
    answer, *comparisons = tables.verdict
    assert answer.startswith("The recommended cell is weaker")
    assert "The majority class scores 0.800. weaker does no better than that." in answer
    assert answer.endswith("constant collapsed to one answer, and cannot be recommended.")
    assert all(sentence.endswith("constant collapsed.") for sentence in comparisons)
    for name in ("markdown", "latex"):
        printed = invoke("report", tmp_path, "--format", name).stdout
        assert "1 of 3 runs" in printed
        assert "the majority, scores 0.800 on test" in printed


def test_nothing_is_recommended_where_every_cell_collapsed(tmp_path):
    write_study(tmp_path, [CONSTANT], LABELS)
    tables = api.read(tmp_path)
    assert tables.summary["recommended"].to_pylist() == tables.summary["tied_for_best"].to_pylist() == [False]
    assert tables.verdict[0].startswith("No cell is recommended, since every one collapsed")
    assert "No cell is recommended" in invoke("report", tmp_path).stdout


def test_the_majority_is_scored_by_the_studys_metric():
    expected = metrics.f1_score(LABELS, [0] * 200, average="macro")
    assert majority_of(LABELS, "macro-f1", ["a", "b"]).score == pytest.approx(expected)
    masks = np.array([[0, 1, 1], [0, 1, 1], [0, 0, 1], [1, 0, 0], [0, 1, 1]], bool)
    majority = majority_of(masks, "micro-f1", ["a", "b", "c"])
    assert majority.classes == ["c", "b"]
    assert majority.score == pytest.approx(metrics.f1_score(masks, [[0, 1, 1]] * 5, average="micro"))
    assert majority_of(np.array([0.5, 2.0]), "pearson", []) is None


@pytest.mark.slow
def test_models_of_texts_that_say_nothing_collapse_and_their_export_says_so(tmp_path):
    rows = [(f"same words {n}", "rare" if n % 10 == 0 else "usual") for n in range(200)]
    space = {
        "task": {"train": str(write_csv(tmp_path / "t.csv", [("text", "label"), *rows])), **STRATIFIED},
        "embeddings": {"L": {"learn": 4}},
        "grid": {"model": ["sum-of-words", "bilstm-max"]},
        "fixed": {"lr": 0.05, "hidden": 4},
        "asha": {"max_epochs": 1},
        "confirm": {"seeds": 1, "ensemble": True},
    }
    snapshot = run_here(load_space(space), tmp_path / "study")
    assert {snapshot.outcome(trial) for trial in snapshot.trials()} == {"collapsed"}
    assert api.read(tmp_path / "study").summary["majority_score"].to_pylist() == [0.9] * 3
    with pytest.warns(UserWarning, match="gives nearly every text the same answer"):
        api.export(tmp_path / "study", tmp_path / "model")


@pytest.mark.slow
def test_the_export_of_a_model_that_is_worse_than_the_majority_says_so(tmp_path):
    rows = [(f"word{n % 37} word{n % 11} text{n}", "rare" if n % 10 == 0 else "usual") for n in range(300)]
    space = {
        "task": {"train": str(write_csv(tmp_path / "t.csv", [("text", "label"), *rows])), **STRATIFIED},
        "embeddings": {"L": {"learn": 4}},
        "grid": {"model": ["sum-of-words"]},
        "fixed": {"lr": 1e-9},
        "asha": {"max_epochs": 1},
        "confirm": {"seeds": 3},
    }
    run_here(load_space(space), tmp_path / "study")
    with pytest.warns(UserWarning, match="The majority class scores 0.900. sum-of-words does no better"):
        api.export(tmp_path / "study", tmp_path / "model")
