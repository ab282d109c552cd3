"""What release 0.1.0 stored and offered. Its files are never made again: later code has to work with them."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.identity import digest
from compalign_ray.inference.folder import read_description
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.space.expansion import expand
from compalign_ray.space.loading import load_space
from compalign_ray.space.schema import Space
from tests.lecture import needs_parser
from tests.releases.pinned import FIXTURES, GENERAL_DEFAULTS, NOT_RESUMED, assert_curves, assert_keeps_flags, unpacked
from tests.support import calibrated, committed, invoke, read_study, run_here

V1 = FIXTURES / "v1"
TEXTS = ["good1 word7", "bad1 word7 unknown"]
PROBABILITIES = [[0.35709169, 0.64290831], [0.5344339, 0.4655661]]
EXPECTED = json.loads((V1 / "expected.json").read_text())
FAMILIES = list(EXPECTED["predictions"])
CORRECTED = {"cnn", "bilstm-max"}
"""The models whose wrong results have been corrected since, so that their trials have new ids."""
RETIRED = "tfidf-linear"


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
    assert tables.summary["p_adjusted"][1].as_py() == pytest.approx(0.83022410)  # the release had 0.852
    assert tables.summary["tied_for_best"].to_pylist() == [True, True]
    assert tables.summary["model_bytes"].to_pylist() == tables.summary["predict_ms"].to_pylist() == [None, None]


@pytest.mark.slow
def test_the_study_reports_exports_and_goes_on_from_its_checkpoints(study, tmp_path):
    assert "not resolved" in invoke("report", study).stdout
    api.export(study, tmp_path / "model", cell="align-embed-shared A+C", refit=False)
    model = api.load_model(tmp_path / "model")
    np.testing.assert_allclose(model.predict(TEXTS).probabilities, calibrated(PROBABILITIES, model), atol=1e-4)
    before, space = committed(study), read_study(study).description()["space"]
    assert run_here(expand(Space(**space | {"asha": {"max_epochs": 3}, "confirm": {"seeds": 0}})), study).complete
    assert committed(study).keys() - before.keys() == {("2d6445c28e5b83d5", 3), ("1640dfd96e2eeafb", 3)}


def test_the_model_predicts_as_it_did():
    result = api.load_model(V1 / "model").predict(TEXTS)
    assert result.labels == ["positive", "negative"]
    np.testing.assert_allclose(result.probabilities, PROBABILITIES, atol=1e-5)


@pytest.fixture
def project(tmp_path):
    with unpacked(V1, tmp_path) as folder:
        yield folder


def assert_predicts_as_released(folder, family):
    given, expected = EXPECTED["predictions"][family]
    printed = invoke("predict", folder, input=given).stdout
    if family in ("dependencies", "brackets"):
        assert printed == expected
        return
    temperature = read_description(folder).get("temperature", 1)  # which only a new export has
    rows, expected_rows = (list(csv.DictReader(io.StringIO(text))) for text in (printed, expected))
    for row, expected_row in zip(rows, expected_rows, strict=True):
        assert list(row) == list(expected_row)
        names = [name for name in row if name.startswith("p_")]
        found, released = ([float(each.pop(name)) for name in names] for each in (row, expected_row))
        powers = np.array(released) ** (1 / temperature)
        np.testing.assert_allclose(found, powers / powers.sum(), atol=1e-4)
        assert row == expected_row


def assert_curves_as_released(snapshot, name):
    assert_curves(snapshot, EXPECTED["curves"][name], but=CORRECTED)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_export_predicts_as_it_did(family, project):
    assert_predicts_as_released(f"models/{family}", family)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_study_opens_whole(family, project):
    assert api.read(f"studies/{family}").complete
    assert_curves_as_released(read_study(f"studies/{family}").snapshot(), family)
    assert "test" in invoke("report", f"studies/{family}", "--format", "markdown").stdout


# The release did not store paragraph vectors, and they differ between processors.
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ("doc2vec", "revised", *NOT_RESUMED)])
@pytest.mark.slow
def test_each_familys_study_has_nothing_left_to_run_exports_and_extends(family, project):
    out = f"studies/{family}"
    before = committed(out)
    assert run_here(load_space(f"{family}.yaml"), out).complete
    assert committed(out) == before
    api.export(out, "again", refit=False)
    assert_predicts_as_released("again", family)
    longer = run_here(load_space(f"{family}.yaml", ["asha.max_epochs=3", "confirm.seeds=0"]), out)
    assert committed(out).keys() - before.keys() == {(longer.trials()[0].id, 3)}


@pytest.mark.slow
@pytest.mark.parametrize("family", NOT_RESUMED)
def test_a_study_that_cannot_be_resumed_still_exports(family, project):
    api.export(f"studies/{family}", "again", refit=False)
    assert_predicts_as_released("again", family)


@pytest.mark.slow
def test_the_stopped_study_goes_on_and_ends_as_the_release_would_have(project):
    before = committed("studies/stopped")
    assert (len(before), api.read("studies/stopped").complete) == (3, False)
    assert_curves_as_released(run_here(load_space("stopped.yaml"), "studies/stopped"), "stopped")
    assert before.items() <= committed("studies/stopped").items()


@pytest.mark.slow
@needs_parser
@pytest.mark.parametrize(
    "name", [name for name in EXPECTED["curves"] if name not in ("doc2vec", "stopped", *NOT_RESUMED)]
)
def test_every_model_trains_to_its_released_curve(name, project):
    if name == "encoder":  # a new study reads long texts whole, and has other ids
        Path("out").mkdir()
        shutil.copy("studies/encoder/study.json", "out")
    space = Path(f"{name}.yaml")
    space.write_text(space.read_text().replace("  - tfidf-linear\n", ""))
    assert_curves(
        run_here(load_space(space, [GENERAL_DEFAULTS]), "out"), EXPECTED["curves"][name], but={*CORRECTED, RETIRED}
    )


@pytest.mark.slow
@needs_parser
@pytest.mark.parametrize("name", EXPECTED["shipped"])
def test_each_released_space_gives_the_same_cells_and_trial_ids(name, project):
    released = EXPECTED["shipped"][name]
    Path("space.yaml").write_text(released["space"].replace(f", {RETIRED}", ""))
    expansion = load_space("space.yaml", [*released["changes"], GENERAL_DEFAULTS])
    cells = {}
    for cell in make_plan(expansion, prepare(expansion, SILENT)).cells:
        cells.setdefault(cell.trials[0].params["model"], []).append([cell.name, [trial.id for trial in cell.trials]])
    assert cells.keys() == released["ids"].keys() - {RETIRED}
    changed = {model for model, ids in cells.items() if digest(ids)[:16] != released["ids"][model]}
    on_phrases = {"sum-of-words"} if expansion.space.task.reader.labelled_phrases else set()  # it no longer is
    assert changed == (CORRECTED | on_phrases) & cells.keys()


@pytest.mark.parametrize("name", EXPECTED["flags"])
def test_each_command_keeps_its_arguments_and_flags(name):
    assert_keeps_flags(name, EXPECTED["flags"][name])
