import csv
import io
import json
import shutil

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.inference.predictions import Predictions
from compalign_ray.progress import SILENT
from compalign_ray.report.calibration import Answers, best_temperature
from compalign_ray.tasks.mixing import Mixing, SetMixing, StepMixing
from tests.support import calibrated, invoke, run_here, tiny_space, write_csv

SPACE = ("grid={model: [ngram-linear, sum-of-words], views: [A]}", "fixed={}", "samples=1", "confirm.ensemble=true")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    run_here(tiny_space(*SPACE), folder / "out")
    api.export(folder / "out", folder / "recommended", refit=False)
    api.export(folder / "out", folder / "single", cell="sum-of-words A", refit=False)
    api.export(folder / "out", folder / "ensemble", cell="ensemble", refit=False)
    return folder


@pytest.fixture(scope="module")
def splits():
    return load_corpus(tiny_space(*SPACE).space.task, 0, SILENT).splits


def plain_error(probabilities, labels):
    total = 0
    for low in range(15):
        rows = [n for n, row in enumerate(probabilities) if low / 15 < max(row) <= (low + 1) / 15]
        total += abs(sum(max(probabilities[n]) - (np.argmax(probabilities[n]) == labels[n]) for n in rows))
    return total / len(labels)


def test_an_overconfident_model_gets_its_true_probabilities_back():
    rng = np.random.default_rng(0)
    true = rng.dirichlet([0.5] * 4, 5000)
    labels = (rng.random((5000, 1)) > true.cumsum(1)).sum(1)
    answers = Answers(labels, true.argmax(1), true**3 / (true**3).sum(1, keepdims=True))
    assert answers.calibration_error() == pytest.approx(plain_error(answers.probabilities, labels))
    assert answers.temperature(Mixing()) == pytest.approx(3, rel=0.05)
    assert answers.scaled(Mixing(), 3).calibration_error() < 0.02 < 0.15 < answers.calibration_error()


def test_a_dev_split_without_a_mistake_does_not_make_a_model_certain():
    labels = np.zeros(19, int)
    answers = Answers(labels, labels, np.tile([0.7, 0.3], (19, 1)))
    scaled = answers.scaled(Mixing(), answers.temperature(Mixing()))
    assert scaled.probabilities[0, 0] == pytest.approx(19 / 20, abs=0.002)


@pytest.mark.parametrize("name", ["single", "ensemble"])
def test_the_temperature_changes_no_label_and_the_card_has_the_measured_errors(folder, splits, name, tmp_path):
    model = api.load_model(folder / name)
    description = json.loads((folder / name / "model.json").read_text())
    assert description.pop("temperature") != 1
    (shutil.copytree(folder / name, tmp_path / "m") / "model.json").write_text(json.dumps(description))
    unscaled = api.load_model(tmp_path / "m")
    for split in ("dev", "test"):
        before, after = (each.predict(splits[split]) for each in (unscaled, model))
        assert before.labels == after.labels
        np.testing.assert_allclose(after.probabilities, calibrated(before.probabilities, model), atol=1e-9)
        labels = [model.labels.index(label) for label in splits[split]["label"].to_pylist()]
        errors = [plain_error(each.probabilities, labels) for each in (before, after)]
        assert f"| {split} | {errors[0]:.3f} | {errors[1]:.3f} |" in (folder / name / "README.md").read_text()


def test_abstaining_on_dev_does_what_the_card_and_the_page_say(folder, splits):
    result = api.load_model(folder / "recommended").predict(splits["dev"], abstain=0.6)
    assert [label is None for label in result.labels] == (result.probabilities.max(1) < 0.6).tolist()
    pairs = zip(result.labels, splits["dev"]["label"].to_pylist(), strict=True)
    hits = [label == true for label, true in pairs if label]
    assert 0 < len(hits) < 60
    cells = ["0.6", str(len(hits)), f"{len(hits) / 60:.1%}", f"{np.mean(hits):.3f}"]
    assert f"| {' | '.join(cells)} |" in (folder / "recommended" / "README.md").read_text()
    assert "</td><td>".join(cells) in (folder / "out" / "report.html").read_text()


def test_the_command_prints_the_likeliest_labels_and_abstains(folder):
    expected = api.load_model(folder / "single").predict(["good1 word7", None], top=1)
    assert expected.top == [[(expected.labels[0], expected.probabilities[0].max())], []]

    def printed(*options):
        result = invoke("predict", folder / "single", *options, input="text,id\ngood1 word7,1\n,2\n")
        return [row[2:] for row in csv.reader(io.StringIO(result.stdout))]

    ((label, p),) = expected.top[0]
    assert printed("--top", 1) == [["prediction", "top_1", "top_1_p"], [label, label, f"{p:.6f}"], ["", "", ""]]
    header, row, _ = printed("--top", 9, "--abstain", 1)
    assert header[-1] == "top_2_p" and row[:3] == ["", label, f"{p:.6f}"]


@pytest.mark.parametrize("options", [{"top": 0}, {"top": 1.5}, {"abstain": 80}, {"abstain": float("nan")}])
def test_a_choice_without_meaning_is_refused(folder, options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` is"):
        api.load_model(folder / "single").predict(["a"], **options)


def test_predictions_display_as_a_table_in_which_labels_stay_text():
    html = Predictions(
        ["<b>"] * 31, np.tile([0.75, 0.25], (31, 1)), ["<b>", "a"], unknown=np.zeros(31, bool)
    )._repr_html_()
    assert "<b>" not in html and html.count("<td>&lt;b&gt;</td><td>0.750</td><td>0.250</td>") == 30
    assert "first 30 of 31" in html


@pytest.mark.parametrize(
    ("mixing", "label", "probabilities"),
    [(Mixing(), 0, [1, 1e-30]), (SetMixing(), [True, False], [1, 1e-9]), (StepMixing(), 1.0, [0.7, 0.2, 0.1])],
)
def test_no_kind_of_task_ends_certain_on_a_flawless_dev_split(mixing, label, probabilities):
    probabilities = np.tile(np.float32(probabilities), (12, 1))
    temperature = best_temperature(mixing, np.array([label] * 12), probabilities)
    assert 0.85 < mixing.scaled(probabilities, temperature).max() < 0.98


@pytest.mark.slow
def test_an_ensemble_whose_dev_has_no_mistake_is_no_surer_than_its_members(tmp_path):
    rows = [
        (f"{word} please {word} number{n}", word)
        for word in ("invoice", "password", "parcel", "refund")
        for n in range(30)
    ]
    table = write_csv(tmp_path / "t.csv", [("text", "label"), *rows])
    grid = "grid={model: [ngram-linear], C: [0.1, 1]}"
    snapshot = run_here(
        tiny_space(f"task={{format: table, train: {table}}}", *SPACE, grid, "search={}"),
        tmp_path / "out",
    )
    surest = {}
    for cell in snapshot.cells:
        api.export(tmp_path / "out", tmp_path / "model", cell=cell)
        model = api.load_model(tmp_path / "model")
        assert model.description["dev_score"] == 1, cell
        surest[cell] = model.predict(["please", "my invoice please"]).probabilities.max(1)
    ensemble = surest.pop("ensemble")
    assert (ensemble < np.max(list(surest.values()), 0) + 0.02).all() and ensemble[0] < 0.5 < ensemble[1] < 0.999
