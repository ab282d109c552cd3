"""A study and a model of format version 1. These files are never made again: later code has to open them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.space.expansion import expand
from compalign_ray.space.schema import Space
from tests.support import committed, invoke, read_study, run_here

V1 = Path(__file__).parent / "fixtures" / "v1"
TEXTS = ["good1 word7", "bad1 word7 unknown"]
PROBABILITIES = [[0.35709169, 0.64290831], [0.5344339, 0.4655661]]


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(V1 / "study", tmp_path / "study")


@pytest.mark.parametrize("indexed", [True, False])
def test_the_study_opens_whole(study, indexed):
    if not indexed:
        (study / "index.json").unlink()
    tables = api.read(study)
    assert tables.complete
    assert tables.trials["outcome"].to_pylist().count("completed") == 8
    assert tables.summary["winner_id"].to_pylist() == ["2d6445c28e5b83d5", "1640dfd96e2eeafb"]
    assert tables.summary["test_mean"].to_pylist() == pytest.approx([28 / 45, 0.6])
    assert tables.summary["p_adjusted"][1].as_py() == pytest.approx(0.85172367)


def test_the_study_reports_exports_and_goes_on_from_its_checkpoints(study, tmp_path):
    assert "not resolved" in invoke("report", study).stdout
    api.export(study, tmp_path / "model", cell="align-embed-shared A+C")
    np.testing.assert_allclose(
        api.load_model(tmp_path / "model").predict(TEXTS).probabilities, PROBABILITIES, atol=1e-5
    )
    before, space = committed(study), read_study(study).description()["space"]
    assert run_here(expand(Space(**space | {"asha": {"max_epochs": 3}, "confirm": {"seeds": 0}})), study).complete
    assert committed(study).keys() - before.keys() == {("2d6445c28e5b83d5", 3), ("1640dfd96e2eeafb", 3)}


def test_the_model_predicts_as_it_did():
    result = api.load_model(V1 / "model").predict(TEXTS)
    assert result.labels == ["positive", "negative"]
    np.testing.assert_allclose(result.probabilities, PROBABILITIES, atol=1e-5)
