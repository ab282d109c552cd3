"""Replacing a model while other processes export, read or get killed, and keeping one in a pickle."""

import copy
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import joblib
import pandas as pd
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.inference.manifest import LOCK
from compalign_ray.inputs.demo import generate
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import SILENT
from tests.export.test_placing import STUDY, V1, contents, write_all

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]
FORK = multiprocessing.get_context("fork")
TEXT = "good1 word7 card"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The folders of three models that answer differently. Release 0.2.0 wrote one, with its own `predict.py`."""
    folder = tmp_path_factory.mktemp("models")
    with tarfile.open(V1.with_name("v2") / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    api.export(STUDY, folder / "onnx", cell="sum-of-words A+C", format="onnx", refit=False)
    return {"torch": V1 / "model", "onnx": folder / "onnx", "released": folder / "models/ngrams", "all": folder}


@pytest.fixture
def target(request, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "0.5")
    return f"{request.getfixturevalue('bucket')}/model" if request.param == "s3" else str(tmp_path / "model")


def answer(model):
    return model.predict([TEXT]).probabilities.tolist()


def script_answer(location):
    """Return what the folder's `predict.py` prints, or None for a model that has no graphs."""
    script = fetch(str(location), SILENT) / "predict.py"
    result = subprocess.run([sys.executable, "-B", script], input=TEXT, capture_output=True, text=True)
    if not script.exists() or "has no ONNX graphs" in result.stderr:
        return None
    assert result.returncode == 0, result.stderr
    return result.stdout


def save_until_killed(model, target, change, moment):
    """Save in a process that gets SIGKILL just before a change to the disk or to S3. Say whether it came to that.

    The change is the one with the number `change`, counting from the first whose arguments hold `moment`.
    """

    def save():
        counter = None

        def count(event, arguments):
            nonlocal counter
            is_request = event == "http.client.send" and bytes(arguments[1][:4]) in (b"PUT ", b"DELE")
            if event in ("os.rename", "os.remove", "os.rmdir") or (is_request and LOCK not in str(arguments)):
                if counter is None and moment in str(arguments):
                    counter = itertools.count()
                if counter and next(counter) == change:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        model.save(target)

    process = FORK.Process(target=save)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.parametrize(("old", "new"), [("released", "onnx"), ("torch", "onnx"), ("onnx", "torch")])
def test_a_kill_at_any_change_leaves_one_whole_model(old, new, models, tmp_path):
    loaded = {name: api.load_model(models[name]) for name in (old, new)}
    seen = []
    for change in itertools.count(step=19):
        folder = shutil.copytree(models[old], tmp_path / str(change))
        killed = save_until_killed(loaded[new], folder, change, "")
        (found,) = (name for name in loaded if answer(loaded[name]) == answer(api.load_model(folder)))
        seen.append(found)
        if found == "onnx":
            assert OnnxModel(folder).predict([TEXT])[0] == loaded[found].predict([TEXT]).labels
        loaded["torch" if "torch" in loaded else old].save(folder)
        assert contents(folder).keys() == contents(models["torch" if "torch" in loaded else old]).keys()
        if not killed:
            break
    assert [name for name, _ in itertools.groupby(seen)] == [old, new]


@pytest.mark.parametrize(
    ("target", "old"),
    [("disk", None), ("disk", "torch"), ("disk", "released"), ("s3", "released")],
    indirect=["target"],
)
def test_the_script_runs_the_model_that_loads_after_a_kill_beside_the_switch(old, models, target):
    new = api.load_model(models["onnx"])
    if old:
        write_all(target, contents(models[old]))
    assert save_until_killed(new, target, 0, "model.json")
    if old:
        assert answer(api.load_model(target)) == answer(api.load_model(models[old]))
        assert script_answer(target) == script_answer(models[old])
    assert save_until_killed(new, target, 3, "model.json")
    assert answer(api.load_model(target)) == answer(new)
    assert script_answer(target) == script_answer(models["onnx"]) is not None
    api.load_model(models["torch"]).save(target)
    assert contents(target).keys() == contents(models["torch"]).keys()


@pytest.mark.parametrize("target", ["disk", "s3"], indirect=True)
def test_exports_at_once_take_turns_and_every_reader_gets_a_whole_model(models, target):
    loaded = [api.load_model(models[name]) for name in ("onnx", "released")]
    answers = list(map(answer, loaded))
    on_disk = not target.startswith("s3:")
    printed = [script_answer(models[name]) for name in ("onnx", "released") if on_disk]
    loaded[0].save(target)

    def save(model):
        for _ in range(6 if on_disk else 1):
            model.save(target)

    writers = [FORK.Process(target=save, args=[model]) for model in loaded]
    for writer in writers:
        writer.start()
    try:
        while any(writer.is_alive() for writer in writers):
            assert answer(api.load_model(target)) in answers
    finally:
        for writer in writers:
            writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert answer(api.load_model(target)) in answers
    assert not on_disk or script_answer(target) in printed


def test_a_script_that_loads_during_a_replacement_runs_the_new_model(models, tmp_path):
    folder = shutil.copytree(models["onnx"], tmp_path / "model")
    gate = min(folder.glob("graphs/*"))
    gate.unlink()
    os.mkfifo(gate)  # which holds the script up in the middle of its load
    command = [sys.executable, folder / "predict.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        with gate.open("wb"):
            api.load_model(models["released"]).save(folder)
        assert script.communicate(TEXT)[0] == script_answer(models["released"])


def test_a_fitted_model_outlives_its_original_in_a_copy_and_in_another_process(tmp_path):
    frame = pd.read_csv(generate("train.csv"), nrows=120)
    changes = ["grid={model: [ngram-linear, sum-of-words]}", "fixed={}", "search={}", "samples=1"]
    model = api.fit(frame, text="text", label="label", encoder=False, in_process=True, changes=changes)
    expected, verdict = answer(model), model.study.verdict
    model.save(tmp_path / "keep")
    joblib.dump(model, tmp_path / "model.joblib")
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    del model
    for each in copies:
        each.save(tmp_path / "keep")
        assert answer(each) == answer(api.load_model(tmp_path / "keep")) == expected
        assert each.study.verdict == verdict
    program = f"import joblib; model = joblib.load('model.joblib'); model.predict([{TEXT!r}]); model.save('again')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert answer(api.load_model(tmp_path / "again")) == expected


@pytest.mark.parametrize("name", ["ensemble", "fine-tuned", "tokens"])
def test_a_loaded_model_is_pickled_and_saved_after_its_folder_has_gone(name, models, tmp_path, monkeypatch):
    monkeypatch.setattr("compalign_ray.inference.held_files._SMALL_BYTES", 1000)
    folder = shutil.copytree(models["all"] / "models" / name, tmp_path / "model")
    model = api.load_model(folder)
    expected = answer(api.load_model(folder))
    shutil.rmtree(folder)
    restored = pickle.loads(pickle.dumps(model))
    restored.save(folder)
    assert answer(model) == answer(restored) == answer(api.load_model(folder)) == expected


def test_a_model_whose_files_were_overwritten_replaces_nothing(models, tmp_path, monkeypatch):
    monkeypatch.setattr("compalign_ray.inference.held_files._SMALL_BYTES", 0)
    model = api.load_model(shutil.copytree(models["onnx"], tmp_path / "model"))
    keep = shutil.copytree(models["released"], tmp_path / "keep")
    Path(model.location, "weights.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"weights\.safetensors has been overwritten"):
        model.save(keep)
    assert contents(keep) == contents(models["released"])
