"""Where an export goes: what it replaces, what it leaves alone, and what a failure leaves behind."""

import itertools
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError, StoreError
from compalign_ray.inference.folder import read_description
from compalign_ray.inference.manifest import LOCK
from compalign_ray.inference.placing import open_destination, place
from compalign_ray.progress import SILENT
from compalign_ray.store.location import open_files
from tests.support import SECRET_KEY, Notes, calibrated, invoke

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
STUDY = V1 / "study"
NAMES = {"README.md", "model.json", "seen-rows.bin", "vectors.safetensors", "weights.safetensors", "words.json"}


def contents(location):
    files = open_files(str(location))
    found = {key: files.read(key) for name in files.names("") if name != LOCK for key in files.walk(name)}
    return {key: re.sub(rb'"placement": "\w+"', b"", data) for key, data in found.items()}


def write_all(location, contents):
    files = open_files(str(location))
    for key, data in contents.items():
        files.write(key, data)


def answer(location):
    return api.load_model(location).predict(["good1 word7"]).probabilities.tolist()


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def target(request, tmp_path):
    return f"{request.getfixturevalue('bucket')}/my models/été" if request.param == "s3" else str(tmp_path / "model")


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    """An export that predicts otherwise than the released one."""
    folder = tmp_path_factory.mktemp("newer")
    cells = api.read(STUDY).summary["cell"].to_pylist()
    api.export(STUDY, folder, cell=next(cell for cell in cells if cell != "align-embed-shared A+C"), refit=False)
    assert answer(folder) != answer(V1 / "model")
    return folder


@pytest.fixture
def put_newer(newer):
    """A function that places that export's files again, without the cost of making them."""
    model = api.load_model(newer)
    return lambda files, reporter=SILENT: place(model.files, files, reporter)


@pytest.mark.parametrize("description", [None, b"[]", b"\xff", b'{"format_version": 1, "layers": []}'])
def test_a_folder_that_only_resembles_an_export_is_left_alone(description, tmp_path):
    users_files = {"words.json": b"[]", "README.md": b"Mine", "parser/main.py": b"pass"}
    if description:
        users_files["model.json"] = description
    write_all(tmp_path, users_files)
    assert "not a model" in invoke("export", STUDY, tmp_path, code=2).stderr
    assert contents(tmp_path) == users_files


def test_a_released_export_is_replaced_and_the_files_beside_it_stay(target, newer, put_newer):
    users_files = {"notes.txt": b"Mine", "parser/main.py": b"pass", "text-views/mine/a": b""}
    write_all(target, contents(V1 / "model") | users_files)
    for _ in range(2):
        put_newer(open_destination(target))
        assert contents(target) == contents(newer) | users_files


def test_the_parts_that_the_new_model_lacks_go(tmp_path, put_newer):
    with tarfile.open(V1 / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for family in ("encoder", "brackets"):
        put_newer(open_destination(str(tmp_path / "models" / family)))
        assert set(os.listdir(tmp_path / "models" / family)) == {*NAMES, LOCK}


def test_an_edited_card_still_loads_and_is_not_overwritten(newer, tmp_path):
    model = shutil.copytree(newer, tmp_path / "model")
    with (model / "README.md").open("a") as card:
        card.write("My notes.")
    before = contents(model)
    assert answer(model) == answer(newer)
    assert "README.md is in the new model's way" in invoke("export", STUDY, model, code=2).stderr
    assert contents(model) == before


def test_a_list_of_files_cannot_lead_out_of_the_folder(newer, put_newer, tmp_path):
    model = shutil.copytree(newer, tmp_path / "model")
    write_all(tmp_path / "other", {"mine": b"Mine"})
    (model / "link").symlink_to(tmp_path / "other")
    description = json.loads((model / "model.json").read_text())
    description["files"] |= dict.fromkeys(["../other/mine", "link/mine", f"{tmp_path}/other/mine"], "")
    (model / "model.json").write_text(json.dumps(description))
    put_newer(open_destination(str(model)))
    assert contents(tmp_path / "other") == {"mine": b"Mine"}


def failing(location, step, *, for_good):
    """Open a place whose change number `step` fails, as do all later ones if `for_good`, as after a kill."""
    files, steps = open_files(location), itertools.count()

    def unreliable(change):
        def attempt(*arguments):
            now = next(steps)
            if now == step or (for_good and now > step):
                raise StoreError("The disk is full.")
            change(*arguments)

        return attempt

    for name in ("write", "copy", "delete"):
        setattr(files, name, unreliable(getattr(files, name)))
    return files


def fail_and_export_again(target, step, newer, put_newer, *, for_good):
    """Replace the released model with a failure at `step`. Return whether the export had that many steps."""
    old = contents(V1 / "model")
    write_all(target, old)
    reporter = Notes()
    try:
        put_newer(failing(target, step, for_good=for_good), reporter)
    except StoreError:
        assert answer(target) == answer(V1 / "model")
        assert for_good or contents(target) == old
    else:
        assert answer(target) == answer(newer)
        if not reporter.notes:
            return False
    put_newer(open_destination(target))
    assert contents(target) == contents(newer)
    return True


@pytest.mark.parametrize("for_good", [False, True])
@pytest.mark.slow
def test_a_failure_at_any_step_leaves_a_whole_model_and_the_next_export_clears_up(for_good, tmp_path, newer, put_newer):
    step = 0
    while fail_and_export_again(str(tmp_path / str(step)), step, newer, put_newer, for_good=for_good):
        step += 1
    assert step > 2 * len(NAMES)


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, 7], ids=["before the switch", "after the switch"])
def test_a_failure_on_s3_leaves_a_whole_model(step, bucket, newer, put_newer):
    assert fail_and_export_again(f"{bucket}/model", step, newer, put_newer, for_good=True)


def test_a_first_export_that_was_killed_does_not_block_the_next(tmp_path, newer, put_newer):
    with pytest.raises(StoreError):
        put_newer(failing(str(tmp_path / "model"), 2, for_good=True))
    put_newer(open_destination(str(tmp_path / "model")))
    assert contents(tmp_path / "model") == contents(newer)


@pytest.mark.slow
def test_a_model_goes_to_s3_and_predicts_from_there(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = invoke("export", STUDY, f"{bucket}/model/", "--cell", "align-embed-shared A+C", "--no-refit").stdout
    assert f"predict {bucket}/model/ FILE" in printed
    assert contents(f"{bucket}/model").keys() == NAMES
    expected = calibrated(answer(V1 / "model"), api.load_model(f"{bucket}/model"))
    np.testing.assert_allclose(answer(f"{bucket}/model"), expected, atol=1e-5)
    assert "good1 word7,positive," in invoke("predict", f"{bucket}/model", input="good1 word7\n").stdout
    assert "whole bucket" in invoke("export", STUDY, bucket, code=2).stderr
    with pytest.raises(InputError, match=f"{bucket}/absent holds no model.json"):
        api.load_model(f"{bucket}/absent")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("kind", [str, Path])
def test_an_address_with_keys_is_refused_without_repeating_them(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = kind(f"s3://name:{SECRET_KEY}@bucket/model")
    for command in (["export", STUDY, address], ["predict", address]):
        assert SECRET_KEY not in invoke(*command, code=2).output
    with pytest.raises(InputError, match="s3://") as caught:
        api.load_model(address)
    assert SECRET_KEY not in str(caught.value)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["weights.safetensors", "vectors.safetensors", "words.json"])
def test_one_changed_bit_is_noticed(name, newer, tmp_path):
    path = shutil.copytree(newer, tmp_path / "model") / name
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"{name} does not match its checksum"):
        api.load_model(tmp_path / "model")


@pytest.mark.slow
def test_an_encoders_files_follow_the_umask_and_have_checksums(tmp_path):
    with tarfile.open(V1 / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    before = os.umask(0o027)
    try:
        api.export(tmp_path / "studies/encoder", tmp_path / "model")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in (tmp_path / "model").rglob("*")}
    assert modes == {(True, 0o750), (False, 0o640)}
    assert "text-views/M/model.safetensors" in read_description(tmp_path / "model")["files"]
