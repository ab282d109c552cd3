import json
import shutil
from pathlib import Path

import pytest

from tests.support import invoke


@pytest.fixture
def model(tmp_path):
    """An export by release 0.1.0, which has no checksums."""
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "v1" / "model", tmp_path / "model")


@pytest.mark.parametrize("name", ["model.json", "words.json", "vectors.safetensors", "weights.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"7", b"[1]", b"\xff" * 40])
def test_a_lost_or_damaged_file_is_named(model, name, content):
    if content is None:
        (model / name).unlink()
    else:
        (model / name).write_bytes(content)
    assert name in invoke("predict", model, input="a\n", code=2).stderr


@pytest.mark.parametrize(
    "change",
    [
        {"format": "other"},
        {"format": None},
        {"labels": ["only"]},
        {"columns": "text"},
        {"params": {}},
        {"shape": {"classes": 2}},
        {"temperature": 0},
        {"temperature": "1"},
        {"members": [{}]},
        {"text_views": 3},
    ],
    ids=str,
)
def test_a_wrong_description_is_named(model, change):
    path = model / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert "cannot be loaded (model.json" in invoke("predict", model, input="a\n", code=2).stderr
