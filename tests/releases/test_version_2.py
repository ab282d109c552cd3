"""What release 0.2.0 stored and offered. Its files are never made again: later code has to work with them."""

import csv
import io
import json
import subprocess
import sys

import pytest

from compalign_ray import api
from compalign_ray.inference.folder import read_description
from compalign_ray.space.loading import load_space
from tests.releases.pinned import FIXTURES, GENERAL_DEFAULTS, NOT_RESUMED, assert_curves, assert_keeps_flags, unpacked
from tests.support import committed, invoke, read_study, run_here

pytestmark = pytest.mark.slow

V2 = FIXTURES / "v2"
EXPECTED = json.loads((V2 / "expected.json").read_text())
FAMILIES = list(EXPECTED["predictions"])
PARSERS = ("dependencies", "brackets")


@pytest.fixture
def project(tmp_path):
    with unpacked(V2, tmp_path) as folder:
        yield folder


def rows_of(printed):
    """Return the rows of a CSV, with numbers where the cells are such."""

    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return [{name: value(cell) for name, cell in row.items()} for row in csv.DictReader(io.StringIO(printed))]


def assert_predicts_as_released(folder, family):
    given, expected = EXPECTED["predictions"][family]
    printed = invoke("predict", folder, input=given).stdout
    if family in PARSERS:
        assert printed == expected
        return
    for row, released in zip(rows_of(printed), rows_of(expected), strict=True):
        assert {name: row[name] for name in released} == pytest.approx(released, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_export_predicts_as_it_did(family, project):
    assert_predicts_as_released(f"models/{family}", family)


@pytest.mark.parametrize("family", EXPECTED["onnx"])
def test_an_onnx_exports_script_prints_as_it_did(family, project):
    command = [sys.executable, f"models/{family}/predict.py"]
    given = EXPECTED["predictions"][family][0]
    printed = subprocess.run(command, input=given, text=True, capture_output=True, check=True).stdout
    assert rows_of(printed) == [pytest.approx(row, abs=1e-3) for row in rows_of(EXPECTED["onnx"][family])]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_study_opens_whole(family, project):
    tables = api.read(f"studies/{family}")
    assert tables.complete
    scores = dict(zip(tables.summary["cell"].to_pylist(), tables.summary["test_mean"].to_pylist(), strict=True))
    assert scores == pytest.approx(EXPECTED["scores"][family])
    assert_curves(read_study(f"studies/{family}").snapshot(), EXPECTED["curves"][family])
    assert "test" in invoke("report", f"studies/{family}", "--format", "markdown").stdout


def epochs_in(out):
    """Return the epochs that were trained. An ensemble trains nothing, and a run makes it again, better calibrated."""
    records = {key: record for fold in read_study(out).folds for key, record in committed(fold.files.location).items()}
    return {key: record for key, record in records.items() if record.seconds or record.measures}


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in NOT_RESUMED])
def test_each_familys_study_has_nothing_left_to_run_and_exports(family, project):
    out = f"studies/{family}"
    before = epochs_in(out)
    options = {"cell": read_description(f"models/{family}")["cell"], "refit": family == "refitted"}
    if exports_first := "ensemble" in EXPECTED["scores"][family] or family == "probe":
        api.export(out, "again", **options)
    snapshot = run_here(load_space(f"{family}.yaml"), out)
    assert snapshot.complete
    revised = {trial.id for trial in snapshot.trials() if trial.params["model"] in ("linear-probe", "ngram-linear")}
    assert {key: record for key, record in epochs_in(out).items() if key[0] not in revised} == before
    assert (project / out / "report.html").exists()
    api.export(out, "remade" if exports_first else "again", **options)
    if family != "folds":  # the release exported the first fold's model
        assert_predicts_as_released("again", family)


@pytest.mark.parametrize("family", NOT_RESUMED)
def test_a_study_that_cannot_be_resumed_still_exports(family, project):
    api.export(f"studies/{family}", "again", refit=False)
    assert_predicts_as_released("again", family)


def test_the_stopped_study_goes_on_and_ends_as_the_release_would_have(project):
    before = committed("studies/stopped")
    assert (len(before), api.read("studies/stopped").complete) == (3, False)
    assert_curves(run_here(load_space("stopped.yaml"), "studies/stopped"), EXPECTED["curves"]["stopped"])
    assert before.items() <= committed("studies/stopped").items()


@pytest.mark.parametrize("name", ["words", "fusion", "tokens", "fine-tuned", "multi-label", "score"])
def test_a_new_study_trains_to_the_released_curves(name, project):
    assert_curves(run_here(load_space(f"{name}.yaml", [GENERAL_DEFAULTS]), "out"), EXPECTED["curves"][name])


@pytest.mark.parametrize("name", EXPECTED["flags"])
def test_each_command_keeps_its_arguments_and_flags(name):
    assert_keeps_flags(name, EXPECTED["flags"][name])
