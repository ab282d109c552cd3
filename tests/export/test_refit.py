import numpy as np
import pytest
import safetensors.numpy
from sklearn.metrics import f1_score

from compalign_ray import api
from compalign_ray.inputs.demo import generate
from compalign_ray.training.trainer import Trainer
from tests.support import invoke, read_study, run_here, tiny_space, write_csv

pytestmark = pytest.mark.slow

ROWS = [line.rsplit(",", 1) for line in generate("train.csv").read_text().splitlines()[:241]]


def study(folder, train, *changes, rows=ROWS, task=""):
    """Run a study whose dev split is rows 161 to 200, and whose train split is the first `train` rows."""
    folder.mkdir(exist_ok=True)
    for name, own in {"train": rows[1 : train + 1], "dev": rows[161:201], "test": rows[201:]}.items():
        write_csv(folder / f"{name}.csv", [("text", "label"), *own])
        task += f"{name}: {folder}/{name}.csv, "
    fixed = ("samples=1", "search={}", "fixed={}")
    return run_here(tiny_space(f"task={{{task}format: table}}", *fixed, *changes), folder / "out")


def weights(folder):
    return safetensors.numpy.load_file(folder / "weights.safetensors")


def test_a_network_is_what_a_study_of_both_splits_has_after_as_many_epochs(tmp_path):
    changes = ("grid={model: [sum-of-words]}", "embeddings={L: {learn: 4}}", "fixed.lr=0.05", "confirm.seeds=0")
    snapshot = study(tmp_path, 160, *changes)
    best = snapshot.history(snapshot.plan.cells[0].trials[0]).best
    printed = invoke("export", tmp_path / "out", tmp_path / "model").stdout
    assert f"(dev {best.dev_score:.3f}), refitted on 200 examples," in printed  # and test, unseen so far, stays so
    assert "refitted** on train + dev (200 examples)" in (tmp_path / "model" / "README.md").read_text()

    both = study(tmp_path / "both", 200, *changes, f"asha.max_epochs={best.epoch}")
    (trial,) = both.plan.cells[0].trials
    last = read_study(tmp_path / "both" / "out").trial(trial).checkpoint(both.history(trial).epochs[-1])
    assert best.epoch > 1
    for name, value in weights(tmp_path / "model").items():
        np.testing.assert_array_equal(value, safetensors.numpy.load(last)[f"model/{name}"])


def test_a_convex_model_keeps_the_c_and_the_scale_that_dev_chose(tmp_path):
    changes = ("grid={model: [ngram-linear]}", "embeddings={}")
    snapshot = study(tmp_path, 160, *changes)
    chosen = snapshot.history(snapshot.plan.cells[0].trials[0]).best.measures
    api.export(tmp_path / "out", tmp_path / "model", refit=True)
    both = study(tmp_path / "both", 200, *changes, f"fixed.C={chosen['fit/C']}")
    scale = both.history(both.plan.cells[0].trials[0]).best.measures["fit/scale"]
    api.export(tmp_path / "both" / "out", tmp_path / "both" / "model", refit=False)
    expected = weights(tmp_path / "both" / "model")["weight"] / scale * chosen["fit/scale"]
    assert scale != pytest.approx(chosen["fit/scale"], rel=0.05)
    np.testing.assert_allclose(weights(tmp_path / "model")["weight"], expected, atol=1e-5)


def test_an_ensemble_of_several_labels_keeps_its_weights_temperatures_and_thresholds(tmp_path):
    rows = [(text, f"{label}|long" if len(text) > 80 else label) for text, label in ROWS]
    changes = ("grid={model: [ngram-linear, sum-of-words], views: [A]}", "confirm.ensemble=true")
    study(tmp_path, 160, *changes, rows=rows, task="target: multi-label, label_separator: '|', ")
    api.export(tmp_path / "out", tmp_path / "plain", cell="ensemble", refit=False)
    api.export(tmp_path / "out", tmp_path / "refit", cell="ensemble")
    plain, refit = (api.load_model(tmp_path / name) for name in ("plain", "refit"))
    for key in ("weights", "temperatures", "temperature", "dev_score"):
        assert plain.description[key] == refit.description[key]
    for number in range(len(plain.members)):
        before, after = (weights(tmp_path / name / "members" / str(number)) for name in ("plain", "refit"))
        np.testing.assert_array_equal(before.pop("rescaling.shift"), after.pop("rescaling.shift"))
        assert not all(np.array_equal(before[name], after[name]) for name in before)
    result = refit.predict([text for text, _ in rows[201:]])
    assert result.labels == ["|".join(np.array(refit.labels)[row >= 0.5]) for row in result.probabilities]
    true = [[name in label.split("|") for name in refit.labels] for _, label in rows[201:]]
    assert refit.description["test_score"] == pytest.approx(
        f1_score(true, result.probabilities >= 0.5, average="micro")
    )


def test_the_studys_weights_stay_if_a_refit_would_take_long_or_diverges(tmp_path, monkeypatch):
    study(tmp_path, 20, "grid={model: [sum-of-words]}", "embeddings={L: {learn: 4}}", "fixed.lr=0.05")
    out, folder = tmp_path / "out", tmp_path / "model"
    invoke("export", out, tmp_path / "kept", "--no-refit")
    kept = api.load_model(tmp_path / "kept").description

    monkeypatch.setattr(Trainer, "time_epoch", lambda _: 7200.0)
    assert "`--refit` does that" in " ".join(invoke("export", out, folder).stderr.split())
    assert api.load_model(folder).description["files"] == kept["files"]
    invoke("export", out, folder, "--refit")
    model = api.load_model(folder)
    texts, labels = zip(*ROWS[201:], strict=True)
    own = np.mean(np.array(model.predict(list(texts)).labels) == labels)
    assert model.description["test_score"] == own != kept["test_score"]

    monkeypatch.undo()
    monkeypatch.setattr(Trainer, "repeat", lambda *_: False)
    assert "diverged" in invoke("export", out, folder, "--refit", code=2).stderr
    assert "diverged" in invoke("export", out, folder).stderr
    assert api.load_model(folder).description["files"] == kept["files"]
