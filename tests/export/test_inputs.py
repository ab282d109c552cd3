"""What `export` needs of a study's inputs and of its model's code."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from compalign_ray import api
from compalign_ray.inputs.demo import generate
from compalign_ray.models.catalogue import CATALOGUE
from tests.support import invoke, run_here, tiny_space

pytestmark = pytest.mark.slow

ONE_TRIAL = ("grid={model: [sum-of-words]}", "samples=1", "asha.max_epochs=1", "confirm.seeds=0")


def study_on_own_files(folder, *changes):
    (folder / "data").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        shutil.copy(generate("test.csv"), folder / f"data/{split}.csv")
    (folder / "v.txt").write_text("good1 1 0\nbad1 -1 0\n")
    paths = [f"task.{split}={folder}/data/{split}.csv" for split in ("train", "dev", "test")]
    run_here(tiny_space(*ONE_TRIAL, *paths, f"embeddings={{V: {{path: {folder}/v.txt}}}}", *changes), folder / "out")
    return folder / "out"


def test_a_study_exports_after_its_models_revision_was_raised(tmp_path, monkeypatch):
    out = study_on_own_files(tmp_path)
    monkeypatch.setitem(CATALOGUE, "sum-of-words", replace(CATALOGUE["sum-of-words"], revision=99))
    api.export(out, tmp_path / "model")
    assert len(api.load_model(tmp_path / "model").predict(["good1"]).labels) == 1


def test_the_input_that_changed_is_named_and_the_test_split_may_change(tmp_path):
    out = study_on_own_files(tmp_path)
    for split, code in (("test", 0), ("dev", 2)):
        path = tmp_path / f"data/{split}.csv"
        path.write_text(path.read_text().replace("word", "other"))
        result = invoke("export", out, tmp_path / "model", code=code)
    assert f"other content than is now in dev ({path})." in result.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("from compalign_ray.models.catalogue import CATALOGUE\nentry = CATALOGUE['lstm']", "do not fit the code"),
        ("", "`entry` in mine is not a model"),
    ],
)
def test_a_users_model_whose_code_no_longer_fits_gets_one_line(code, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text("from compalign_ray.models.catalogue import CATALOGUE\nentry = CATALOGUE['bilstm-max']")
    out = study_on_own_files(tmp_path, "grid={model: ['mine:entry']}")
    del sys.modules["mine"]
    Path("mine.py").write_text(code)
    error = invoke("export", out, "model", code=2).stderr
    del sys.modules["mine"]
    assert message in error
    assert not Path("model").exists()


def test_a_study_that_moved_with_its_inputs_exports_from_any_folder(tmp_path):
    study_on_own_files(tmp_path / "old")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert f"{moved}/v.txt is read in its place" in invoke("export", moved / "out", tmp_path / "model").stderr
    (moved / "v.txt").write_text("good1 0 1\n")
    assert f"now in view V ({moved}/v.txt)" in invoke("export", moved / "out", tmp_path / "model", code=2).stderr


def test_set_says_where_an_input_is_and_its_content_is_still_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = study_on_own_files(tmp_path)
    Path("v.txt").rename("renamed.txt")
    Path("other.txt").write_text("good1 0 1\n")
    assert "with --set embeddings.V.path=PATH" in invoke("export", out, "model", code=2).stderr
    for change, message in [
        ("embeddings.V.path=other.txt", "other content than is now in view V"),
        ("embeddings.V.path=rename.txt", "Did you mean 'renamed.txt'?"),
        ("embeddings.W.path=renamed.txt", "only takes KEY=PATH"),
        ("fixed.hidden=3", "only takes KEY=PATH"),
        ("embeddings.V=null", "--set: the model reads the view V"),
    ]:
        assert message in invoke("export", out, "model", "--set", change, code=2).stderr
    api.export(out, "model", changes=["embeddings.V.path=renamed.txt"])
    assert len(api.load_model("model").predict(["good1"]).labels) == 1


def test_a_pickle_is_never_looked_for(tmp_path):
    out = study_on_own_files(tmp_path)
    description = json.loads((out / "study.json").read_text())
    description["space"]["embeddings"]["V"] = {"path": f"{tmp_path}/gone/v.txt", "pickle": True}
    (out / "study.json").write_text(json.dumps(description))
    assert "with --set embeddings.V.path=PATH" in invoke("export", out, tmp_path / "model", code=2).stderr


def test_an_incomplete_study_says_so_and_one_without_its_description_is_explained(tmp_path):
    out = tmp_path / "out"
    space = tiny_space(*ONE_TRIAL, "asha.max_epochs=2")
    run_here(space, out, steps=1)
    assert "The study was incomplete" in invoke("export", out, tmp_path / "model").stderr
    assert "The study was incomplete" in (tmp_path / "model/README.md").read_text()
    with pytest.warns(UserWarning, match="The study was incomplete"):
        api.export(out, tmp_path / "model")
    run_here(space, out)
    assert "incomplete" not in invoke("export", out, tmp_path / "model").stderr
    (out / "study.json").unlink()
    assert "study.json is missing" in invoke("export", out, tmp_path / "model", code=1).stderr
