"""Cross-validation inside train, and the labels' names as examples, against scikit-learn used in the usual way."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

from compalign_ray import api
from compalign_ray.corpora.corpus import INNER_FOLD, load_corpus
from compalign_ray.corpora.label_names import are_words
from compalign_ray.errors import InputError
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.report.calibration import best_temperature
from compalign_ray.tasks.examples import LABEL_NAMES
from compalign_ray.tasks.mixing import Mixing
from tests.encoders.tiny import tiny_encoder
from tests.support import invoke, read_study, run_here, tiny_space, write_csv

NAMES = ["bad_film", "good_film", "theDog"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("few") / "encoder")


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    words = ["bad", "good", "dog"]
    rows = [(f"{words[(n + (rng.random() < 0.2)) % 3]} word{n % 7} film {n}", NAMES[n % 3], n // 2) for n in range(90)]
    return write_csv(tmp_path / "t.csv", [("text", "label", "author"), *rows, ("alone", "rare", 99)])


def space_of(table, models, *changes, task=""):
    keys = f"{task}format: table, train: {table}, rules: {{splitting: like-copies, rare_classes: kept}}"
    return tiny_space(f"task={{{keys}}}", f"grid={{model: [{models}]}}", *changes)


def test_only_a_small_train_split_that_gave_its_dev_has_folds_and_groups_stay_whole(table, monkeypatch):
    def train(task):
        return load_corpus(space_of(table, "ngram-linear", task=task).space.task, 0, SILENT).splits["train"].to_pydict()

    rows = train("group: author, ")
    assert len(set(zip(rows["group"], rows[INNER_FOLD], strict=True))) == len(set(rows["group"]))
    assert set(rows[INNER_FOLD]) == set(range(-1, 5)) and rows[INNER_FOLD][rows["label"].index("rare")] == -1
    assert INNER_FOLD not in train(f"dev: {table}, ") | train("folds: 3, ")
    monkeypatch.setattr("compalign_ray.corpora.corpus.SMALL_DEV", 5)
    assert INNER_FOLD not in train("")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["linear-probe", "named-probe"])
def test_a_probe_is_cross_validated_logistic_regression_on_the_vectors_as_they_are(model, table, encoder):
    space = space_of(table, model, f"embeddings={{P: {{encoder: {encoder}}}}}")
    (variant,) = prepare(space, SILENT).variants.values()
    Encodings([variant]).complete(JobRunner().run_all, SILENT)
    splits = [split for name, split in variant.data.splits.items() if name in ("train", LABEL_NAMES)]
    for split in variant.data.splits.values():
        split.text_views["P"] /= np.linalg.norm(split.text_views["P"], axis=1, keepdims=True)
    learner = variant.learner(space.cells[0].trials[0])
    chosen = learner.advance(1).measures
    if model == "named-probe":
        assert variant.texts[LABEL_NAMES].to_pylist() == ["bad film", "good film", "rare", "the dog"]

    vectors = np.concatenate([split.text_views["P"] for split in splits]).astype(float)
    labels = np.concatenate([split.labels for split in splits])
    folds = np.append(splits[0].folds, [-1] * (len(labels) - len(splits[0].folds)))
    peer = LogisticRegression(C=chosen["fit/C"] / vectors.var(0).mean(), tol=1e-8, max_iter=10_000)
    expected = np.zeros((len(labels), 4))
    for fitted, held in PredefinedSplit(folds).split():
        expected[held] = peer.fit(vectors[fitted] - vectors.mean(0), labels[fitted]).predict_proba(
            vectors[held] - vectors.mean(0)
        )
    expected = Mixing().scaled(expected[folds >= 0], 1 / chosen["fit/scale"])
    restored = variant.learner(space.cells[0].trials[0])
    restored.restore(learner.dump())
    np.testing.assert_allclose(restored.out_of_fold()["probabilities"], expected, atol=0.02)


@pytest.mark.slow
def test_a_small_tables_ensemble_is_calibrated_on_all_its_rows_and_exports(table, encoder, tmp_path):
    changes = (f"embeddings={{P: {{encoder: {encoder}}}}}", "confirm.ensemble=true")
    snapshot = run_here(space_of(table, "ngram-linear, named-probe", *changes), tmp_path / "out")
    (trial,) = snapshot.confirmations(snapshot.cells["ensemble"])
    stored = read_study(tmp_path / "out").trial(trial).predictions(snapshot.history(trial).test)
    held = [
        np.concatenate([stored[f"{s}/{name}"] for s in ("dev", "out-of-fold")]) for name in ("label", "probabilities")
    ]
    assert len(held[0]) == 90 - len(stored["label"])
    api.export(tmp_path / "out", tmp_path / "model", cell="ensemble")
    assert api.load_model(tmp_path / "model").description["temperature"] == best_temperature(Mixing(), *held)
    api.export(tmp_path / "out", tmp_path / "model", cell="named-probe")
    model = api.load_model(tmp_path / "model")
    assert model.description["refit"]["examples"] == len(held[0]) + 1 and model.predict(["good"]).labels[0] in NAMES


def test_names_count_as_words_only_if_the_words_tell_them_apart():
    assert are_words(NAMES) and are_words(["спам", "счёт"])
    assert not any(map(are_words, [["0", "1"], ["LABEL_0", "LABEL_1", "LABEL_2"], ["a", "b"]]))


@pytest.mark.slow
def test_init_adds_the_names_where_labels_have_few_examples(table, encoder, monkeypatch):
    def space():
        return invoke("init", table, "--text", "text", "--label", "label", "--encoder", encoder, "--out", "-").stdout

    assert "linear-probe, named-probe" in space()
    monkeypatch.setattr("compalign_ray.corpora.guessing.summary.FEW_EXAMPLES", 20)
    assert "named-probe" not in space()


def test_names_cannot_be_examples_of_pairs_or_of_numbers(table):
    for task in ("text2: author, ", "label: author, target: score, "):
        with pytest.raises(InputError, match="needs a task that labels single texts"):
            space_of(table, "named-probe", task=task)
