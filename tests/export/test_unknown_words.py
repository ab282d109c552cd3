"""A text without a word that the model knows gets no label."""

import tarfile

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.inference.lexicon import Lexicon
from tests.export.test_onnx import alone, assert_prints_as_predict
from tests.releases.pinned import FIXTURES
from tests.support import invoke

TEXTS = ["zzz qqq", "ZZZ, qqq?!", "สวัสดี", "zzz GOOD34!", "good1 word7"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURES / "v2/project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("zzz (CARD)", True),
        ("cards", False),
        ("pasword", True),
        ("zzz qqq.", False),
        ("CAFE", True),
        ("我的卡丢了", True),
        ("你好。", False),
        ("zzz😀", True),
        (":)", True),
        ("?!", False),
        ("카드를", True),
    ],
)
def test_what_counts_as_a_known_word(text, known):
    assert Lexicon(["card", ".", "。", "café", "卡", "😀", ":)"], ["password", "카드"]).knows(text) == known


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", ["words", "tfidf", "ngrams", "probe", "fine-tuned", "ensemble", "multi-label", "score", "doc2vec"]
)
def test_each_kind_of_model_answers_only_where_it_has_grounds(family, project):
    model = api.load_model(project / "models" / family)
    result = model.predict(TEXTS)
    assert result.unknown.tolist() == [label is None for label in result.labels] == [True] * 3 + [False] * 2
    assert result.top[:3] == [[]] * 3
    np.testing.assert_allclose(result.probabilities[:3] * len(model.labels), 1)


@pytest.mark.slow
def test_the_command_and_the_script_leave_its_prediction_empty(tmp_path):
    api.export(FIXTURES / "v1/study", tmp_path, format="onnx", refit=False)
    result = invoke("predict", tmp_path, input="zzz qqq\ngood1 word7\n")
    for printed in (result.stdout, alone(tmp_path, stdin=b"zzz qqq\ngood1 word7\n")):
        assert "\nzzz qqq,,0.500000,0.500000\ngood1 word7,positive," in printed
    assert "1 of the rows have no word" in result.stderr
    given = ("--text", "zzz qqq", "--text", "good1 word7", "--explain")
    assert assert_prints_as_predict(tmp_path, *given)[2][2].startswith("good1 (")
    assert invoke("predict", tmp_path, "--top", 1, input="zzz qqq\n").stdout.endswith("\nzzz qqq,,,\n")
    assert OnnxModel(tmp_path).predict(TEXTS)[0] == api.load_model(tmp_path).predict(TEXTS).labels
