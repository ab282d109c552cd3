"""Folders whose names are not UTF-8, as an old archive or another system's share gives."""

import os
import shutil
import tarfile

import pytest

from compalign_ray import api
from compalign_ray.inputs.demo import generate
from tests.encoders.tiny import tiny_encoder
from tests.export.test_onnx import alone
from tests.releases.pinned import FIXTURES
from tests.support import invoke

pytestmark = pytest.mark.slow
LATIN_1 = os.fsdecode("modèle".encode("latin-1"))
SPACE = """
task: {format: table, train: train.csv, limit: {train: 40, dev: 10, test: 10}}
embeddings: {P: {encoder: ./encoder}, A: {path: a.vec}}
grid: {model: [linear-probe], views: [P+A]}
"""


def test_a_study_with_its_inputs_its_cache_and_its_export(tmp_path, monkeypatch):
    folder = tmp_path / LATIN_1
    shutil.copytree(tiny_encoder(tmp_path / "made"), folder / "encoder")
    for name in ("train.csv", "a.vec"):
        shutil.copy(generate(name), folder)
    (folder / f"{LATIN_1}.yaml").write_text(SPACE)
    monkeypatch.setenv("COMPALIGN_CACHE", str(folder / "cache"))
    invoke("run", folder / f"{LATIN_1}.yaml", "--out", folder / "study", "--in-process")
    assert list(folder.glob("cache/tokens/*.arrow")) and (folder / "study/report.html").exists()
    invoke("status", folder / "study")
    invoke("report", folder / "study", "--to", folder / "table.md")
    invoke("export", folder / "study", folder / "model", "--format", "onnx")
    (label,) = api.load_model(folder / "model").predict(["good1 word7"]).labels
    assert f"good1 word7,{label}," in alone(folder / "model", stdin=b"good1 word7\n")
    assert "line 1" in alone(folder / "model", stdin=b"\xff", code=2)


@pytest.mark.parametrize("family", ["encoder", "doc2vec", "brackets"])
def test_a_model_that_was_moved_there(family, tmp_path):
    with tarfile.open(FIXTURES / "v1/project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    text = "1\tgood\t_\tADJ\tJJ\t_\t0\troot\t_\t_\n\n" if family == "brackets" else "good34 word7\n"
    expected = invoke("predict", tmp_path / "models" / family, input=text).stdout
    assert invoke("predict", (tmp_path / "models" / family).rename(tmp_path / LATIN_1), input=text).stdout == expected
