"""Encoders in folders: their identity, their prefix, their copies, and what is refused."""

import json
import shutil

import pytest
import torch
from numpy.testing import assert_array_equal
from safetensors.torch import load_file

from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.errors import InputError
from tests.encoders.tiny import change_settings, tiny_encoder


@pytest.fixture
def folder(tmp_path):
    return tiny_encoder(tmp_path / "encoder")


def encode(folder):
    return Encoder(locate(str(folder))).encode(["not a good film"], [Request("pooled")])[0]


def test_a_folder_is_identified_by_its_content(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    (moved / "README.md").write_text("A model card changes no vector.")
    others = [tiny_encoder(tmp_path / "weights", seed=1), tiny_encoder(tmp_path / "pooling", pooling="cls")]
    identities = [locate(str(each)).identity for each in (folder, moved, *others)]
    assert identities[0] == identities[1]
    assert len(set(identities)) == 3
    assert locate(str(folder)).revision is None


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("e5-small-v2", "query: "), ("multilingual-e5-large", "query: "), ("e5-large-instruct", ""), ("table5-base", "")],
)
def test_e5_gets_its_prefix_and_its_copy_keeps_it(folder, tmp_path, name, prefix):
    files = locate(str(folder.rename(tmp_path / name)))
    files.copy_files(tmp_path / "copy")
    copy = locate(str(tmp_path / "copy"))
    assert files.prefix == copy.prefix == prefix
    assert files.identity == copy.identity
    explicit = Encoder(files).encode(["not a good film"], [Request("pooled")], prefix=prefix)[0]
    assert_array_equal(encode(copy.folder), explicit)


def test_a_pickle_is_read_only_for_want_of_safetensors_and_is_never_copied(folder, tmp_path):
    expected = encode(folder)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "modeling.py").write_text("")
    assert not locate(str(folder)).is_pickled
    (folder / "model.safetensors").unlink()
    files = locate(str(folder))
    assert files.is_pickled
    files.copy_files(tmp_path / "copy")
    assert {path.suffix for path in (tmp_path / "copy").rglob("*.*")} == {".json", ".safetensors"}
    assert_array_equal(encode(folder), expected)
    assert_array_equal(encode(tmp_path / "copy"), expected)


def test_a_pickle_of_anything_but_tensors_is_refused(folder):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights | {"extra": Request("pooled")}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"Cannot load the network .*UnpicklingError"):
        encode(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "as JSON"),
        ("config.json", "[]", "or an empty one"),
        ("config.json", {"model_type": "new", "auto_map": {"AutoConfig": "modeling.Config"}}, "code of its own"),
        ("config.json", {"num_hidden_layers": 3, "auto_map": {"AutoModel": "modeling.Model"}}, "code of its own"),
        ("config.json", {"model_type": "unheard-of"}, "model type `unheard-of`.*upgrade transformers"),
        ("config.json", {"num_hidden_layers": 3}, "do not match its config.json"),
        ("modules.json", json.dumps([{"type": "modeling.Module", "path": ""}]), "code of its own"),
        ("modules.json", json.dumps([{"type": "sentence_transformers.models.CNN", "path": ""}]), "has a CNN module"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "version 1 of a pointer", "git lfs pull"),
        ("tokenizer.json", None, "tokenizer"),
        ("tokenizer.json", "{}", "Cannot load the tokenizer"),
    ],
)
def test_a_faulty_folder_gets_one_line(folder, name, content, message):
    if content is None:
        (folder / name).unlink()
    elif isinstance(content, dict):
        change_settings(folder / name, **content)
    else:
        (folder / name).write_text(content)
    with pytest.raises(InputError, match=message) as refusal:
        encode(folder)
    assert "\n" not in str(refusal.value)


def test_a_folder_has_no_revision_and_a_missing_one_is_not_sought_on_the_hub(folder):
    with pytest.raises(InputError, match="Remove `revision`"):
        locate(str(folder), revision="main")
    with pytest.raises(InputError, match="neither a folder nor a name"):
        locate(str(folder / "missing"))
