"""A model gives the same answers whatever the form of a text's Unicode, and whatever the scale of its scores."""

import csv
import io
import random
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from scipy import stats

from compalign_ray import api
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.metrics import METRICS, scale_format
from compalign_ray.space.loading import load_space
from compalign_ray.tasks.regression import REGRESSION
from tests.support import invoke, numbers, run_here, write_csv

WORDS = {"결제": ["환불", "요금", "café"], "배송": ["택배", "소포", "città"], "계정": ["암호", "잠금", "señal"]}
RNG = random.Random(0)
LABELS = list(WORDS) * 30
TEXTS = [" ".join([*RNG.choices(WORDS[label], k=3), f"문의 {n}"]) for n, label in enumerate(LABELS)]
SCALES = [(1e-7, 0), (1e-12, 0), (1, 1.7e9), (1e20, 0)]


def in_form(form, texts):
    return [unicodedata.normalize(form, text) for text in texts]


def study(folder, texts, labels, **task):
    folder.mkdir()
    table = write_csv(folder / "t.csv", [("text", "label"), *zip(texts, labels, strict=True)])
    space = {
        "task": {"format": "table", "train": str(table), **task},
        "embeddings": {"L": {"learn": 8}},
        "grid": {"model": ["ngram-linear", "sum-of-words"]},
        "fixed": {"lr": 0.05, "batch_size": 8},
        "asha": {"max_epochs": 3},
        "confirm": {"seeds": 1, "ensemble": True},
    }
    return run_here(load_space(space), folder / "study")


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["composed", "as-given"])
def test_both_forms_of_unicode_get_the_same_answers_from_a_model_of_decomposed_text(rule, tmp_path):
    snapshot = study(tmp_path / "nfd", in_form("NFD", TEXTS), LABELS, rules={"unicode": rule})
    if rule == "composed":
        assert numbers(snapshot) == numbers(study(tmp_path / "nfc", TEXTS, in_form("NFD", LABELS)))
    for cell in snapshot.plan.cells:
        api.export(tmp_path / "nfd" / "study", tmp_path / "model", cell=cell.name, format="onnx", refit=False)
        model = api.load_model(tmp_path / "model")
        expected = model.predict(in_form("NFD", TEXTS))
        assert expected.labels == LABELS
        np.testing.assert_array_equal(model.predict(TEXTS).probabilities, expected.probabilities)
        for form in ("NFC", "NFD"):
            labels, probabilities = OnnxModel(tmp_path / "model").predict(in_form(form, TEXTS))
            assert labels == LABELS
            np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)


@pytest.mark.parametrize(("scale", "offset"), SCALES)
def test_no_metric_or_printed_range_depends_on_the_scale(scale, offset):
    true, noise = np.random.default_rng(0).normal(size=(2, 200))
    scaled = true * scale + offset
    for name in ("pearson", "spearman", "r2"):
        expected = METRICS[name](true, true + noise)
        assert METRICS[name](scaled, (true + noise) * scale + offset) == pytest.approx(expected, abs=1e-4)
    assert METRICS["pearson"](true, true + noise) == pytest.approx(stats.pearsonr(true, true + noise).statistic)
    assert METRICS["pearson"](scaled, np.full(200, scaled[0])) == 0
    assert list(REGRESSION.tally(list(map(str, scaled))).values()) == np.histogram(true, 5)[0].tolist()
    printed = np.array([format(value, scale_format(scaled)) for value in scaled], float)
    assert np.abs(printed - scaled).max() < 0.01 * scale


@pytest.mark.slow
def test_scores_of_any_scale_are_learned_reported_and_printed_alike(tmp_path):
    scores = np.arange(90) % 3 + np.random.default_rng(0).normal(0, 0.2, 90)
    found = []
    for number, (scale, offset) in enumerate([(1, 0), (1e-7, 0), (1, 1.7e9)]):
        folder = tmp_path / str(number)
        study(folder, TEXTS, (scores * scale + offset).tolist(), target="score")
        api.export(folder / "study", folder / "model", cell="ensemble", format="onnx")
        script = [sys.executable, folder / "model" / "predict.py"]
        outputs = (
            invoke("predict", folder / "model", folder / "t.csv").stdout,
            subprocess.run(script, input="\n".join(TEXTS), capture_output=True, text=True, check=True).stdout,
        )
        printed = np.array(
            [[row["prediction"] for row in csv.DictReader(io.StringIO(text))] for text in outputs], float
        )
        from_torch, from_onnx = (printed - offset) / scale
        np.testing.assert_allclose(from_onnx, from_torch, atol=1e-4)
        assert np.abs(from_torch - scores).mean() < 0.3
        tables = api.read(folder / "study")
        assert min(tables.summary["test_mean"].to_pylist()) > 0.9
        # The labels are among what draws a network's seeds, so only the linear model repeats to the digit.
        found.append([tables.summary["test_mean"][0].as_py(), float(tables.printed[0]["test rmse"]) / scale])
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-3)
