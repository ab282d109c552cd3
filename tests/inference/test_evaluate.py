"""`evaluate`, against scikit-learn's scores and a plain paired t-test."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.evaluation.labelled import common_spellings
from compalign_ray.export.exporting import export_model
from compalign_ray.progress import SILENT
from tests.releases.pinned import FIXTURES
from tests.support import invoke, write_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rows(released):
    """Test rows, with a class that no model has, and a text without a known word."""
    with open(released / "inputs/test.csv") as file:
        return [*list(csv.reader(file))[1:], ["good1 bad1", "mixed"], ["bad2 good2", "mixed"], ["zzz qqq", "positive"]]


def test_old_exports_are_scored_and_compared_on_what_predict_answers(rows, released, load, tmp_path):
    path = write_csv(tmp_path / "new.csv", [("text", "mood"), *rows, ("", "positive"), ("good1", "")])
    families = ["words", "ngrams", "probe"]
    found = json.loads(invoke("evaluate", *(released / "models" / name for name in families), path, "--json").stdout)
    texts, labels = map(np.array, zip(*rows, strict=True))
    answers = [np.array([label or "" for label in load(name).predict(texts).labels]) for name in families]
    classes = ["negative", "positive", "mixed"]
    assert found["examples"] == len(rows)
    for scores, answer in zip(found["scores"], answers, strict=True):
        assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, answer))
        assert scores["macro-f1"] == pytest.approx(metrics.f1_score(labels, answer, labels=classes, average="macro"))
        assert (scores["unknown_labels"], scores["seen_rows"]) == (["mixed"], None)
        assert scores["unanswered"] == (answer == "").sum() >= 1
    expected = metrics.precision_recall_fscore_support(labels, answers[0], labels=classes, zero_division=np.nan)
    by_class = [[row[key] for row in found["classes"][:3]] for key in ("precision", "recall", "f1", "examples")]
    np.testing.assert_allclose(np.array(by_class, float), expected)
    for scope, kept in {"all": labels != "", "shared": labels != "mixed"}.items():
        right = [(answer == labels)[kept].astype(float) for answer in answers]
        tests = [stats.ttest_rel(later, right[0]) for later in right[1:]]
        compared = [row for row in found["comparisons"] if row["labels"] == scope]
        intervals = [test.confidence_interval() for test in tests]
        np.testing.assert_allclose([(row["low"], row["high"]) for row in compared], intervals)
        assert min(row["p"] for row in compared) == pytest.approx(min(1, 2 * min(test.pvalue for test in tests)))
    notes = " ".join(found["notes"])
    for said in ("1 rows without a text", "1 rows without a label", "'mixed' (2 rows)", "no record of its training"):
        assert said in notes


def test_several_labels_and_scores(released, load):
    path = released / "inputs/test.jsonl"
    table = [json.loads(line) for line in path.read_text().splitlines()]
    texts = [row["text"] for row in table]
    (scores,) = api.evaluate(load("score"), path, label="score").scores.to_pylist()
    truth, answers = np.array([row["score"] for row in table]), np.array(load("score").predict(texts).labels, float)
    assert scores["pearson"] == pytest.approx(stats.pearsonr(truth, answers).statistic)
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, answers))
    model = load("multi-label")
    stems = [[*row["stems"], "new"][: 2 + number % 2] for number, row in enumerate(table)]
    given = [(label or "").split("|") for label in model.predict(texts).labels]
    masks = ([[name in row for name in (*model.labels, "new")] for row in side] for side in (stems, given))
    expected = metrics.f1_score(*masks, average="micro")
    for cells in (stems, map(";".join, stems)):
        found = api.evaluate({"mine": model}, {"text": texts, "label": list(cells)})
        assert found.scores.select(["model", "micro-f1"]).to_pylist() == [
            {"model": "mine", "micro-f1": pytest.approx(expected)}
        ]


def test_rows_that_a_model_learned_from_are_left_out_whatever_their_spelling(tmp_path):
    space = export_model(str(FIXTURES / "v1/study"), str(tmp_path / "model"), refit=False).space
    splits = load_corpus(space.task, space.seed, SILENT).splits
    train, dev, test = (splits[name].select(["text", "label"]).to_pylist()[:5] for name in ("train", "dev", "test"))
    seen = [(f" {row['text'].upper()}!", row["label"]) for row in (*train, *dev)]
    path = write_csv(tmp_path / "all.csv", [("text", "label"), *seen, *(row.values() for row in test)])
    found = api.evaluate(tmp_path / "model", path)
    assert (found.examples, found.scores["seen_rows"].to_pylist()) == (5, [10])
    assert api.evaluate(tmp_path / "model", path, all_rows=True).examples == 15
    with pytest.raises(InputError, match="none is left to score"):
        api.evaluate(tmp_path / "model", write_csv(path, [("text", "label"), *seen]))


@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ([{"A": "a"}, {"B": "b"}], {"A": "a", "B": "b"}),
        ([{"A": "a"}, {"a": "b"}], {"A": "b", "a": "b"}),
        ([{"a": "b"}, {"A": "a"}], {"A": "a"}),
        ([{"A": "a"}, {"a": "A"}], {"a": "A"}),
    ],
)
def test_a_later_models_spellings_go_before_an_earlier_ones(maps, expected):
    models = {n: SimpleNamespace(description={"label_keys": {"labels": each}}) for n, each in enumerate(maps)}
    assert common_spellings(models) == expected


@pytest.mark.parametrize(
    ("families", "options", "message"),
    [
        (["ngrams", "score"], [], "predicts one label and"),
        (["ngrams", "ngrams"], [], "given twice"),
        (["dependencies"], [], "holds a parser"),
        (["relatedness"], [], "no column 'sentence_A'"),
        (["ngrams"], ["--label", "lable"], "Did you mean 'label'? Name it with --label"),
        (["ngrams"], ["--metric", "f1"], "accuracy, macro-f1"),
        (["score"], [], "line 2: 'negative' is not a number"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(families, options, message, released):
    folders = [released / "models" / name for name in families]
    assert message in invoke("evaluate", *folders, released / "inputs/test.csv", *options, code=2).stderr
