"""Studies and exports of the releases go on reading an encoder as they did."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from compalign_ray import api
from compalign_ray.encoders import inspection
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.layout import Layout
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from compalign_ray.store.migration import encoders as migration
from tests.encoders.tiny import tiny_encoder
from tests.releases.pinned import FIXTURES, unpacked
from tests.support import read_study

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    with unpacked(FIXTURES / "v2", tmp_path) as folder:
        yield folder


@pytest.mark.parametrize("family", ["bert", "distilbert", "electra", "gpt2", "modernbert", "mpnet", "roberta", "t5"])
def test_the_libraries_find_the_layout_that_the_release_read(family, tmp_path):
    folder = tiny_encoder(tmp_path, family=family, pooling=["cls", "max"])
    record = {"source": str(folder)}
    migration.views_2_to_3({"encoders": {"M": record}, "space": {"embeddings": {}}})
    assert Layout.from_json(migration.kept_layout(record, folder)) == locate(str(folder)).layout


def test_a_stored_study_goes_on_without_the_truncate_dim_that_it_ignored(project, monkeypatch):
    monkeypatch.setenv("COMPALIGN_CACHE", str(project / "cache"))
    Path("inputs/encoder/config_sentence_transformers.json").write_text(json.dumps({"truncate_dim": 3}))
    before = read_study("studies/probe").description()
    stored, new = (prepare(load_space("probe.yaml"), SILENT, before=each).variants["plain"] for each in (before, None))
    assert (stored.shape.text_widths, new.shape.text_widths) == ({"M": 8}, {"M": 3})
    layout = new.encoder_views["M"].files.layout
    assert stored.encoder_views["M"].files.layout == replace(layout, truncate_dim=None, pooled_width=8)


@pytest.mark.parametrize("family", ["probe", "fine-tuned"])
def test_an_export_loads_without_an_inspection(family, project, monkeypatch):
    api.export(f"studies/{family}", "again", refit=False)
    monkeypatch.delattr(inspection, "cached")
    old, new = (api.load_model(folder).predict(["good1 word7"]).labels for folder in (f"models/{family}", "again"))
    assert old == new != [None]
