import os

import numpy as np
import pytest

from compalign_ray.corpora.tokens.encoding import encode
from compalign_ray.errors import InputError
from compalign_ray.inputs import cache
from compalign_ray.progress import SILENT
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.vectors import views
from tests.corpora.test_tokenising import TASK, corpus


@pytest.fixture(scope="module")
def data():
    return encode(
        corpus(train=["good film", "bad film plot"] * 5, dev=["huge"], test=["goodness"]), "plain", TASK, SILENT
    )


def build(data, seed=0, **spec):
    return views.build_view("V", ViewSpec(**spec), data, seed, SILENT)


def test_norm_and_coverage_come_from_training_words_alone(data, tmp_path):
    (tmp_path / "v").write_text("good 3 4\nfilm 0 1\nbad 0 2\nhuge 0 900\ngoodness 900 0\nunused 5 5\n")
    view = build(data, path=str(tmp_path / "v"))
    assert (view.matrix.shape, view.median_norm, view.coverage, view.missing) == ((8, 2), 2.0, 0.8, [("plot", 5)])


def test_a_view_that_covers_no_word_is_refused(data, tmp_path):
    (tmp_path / "v").write_text("gut 1 2\nhuge 1 2\n")
    with pytest.raises(InputError, match=r"embeddings\.V: .* no word of the training text, such as 'film'"):
        build(data, path=str(tmp_path / "v"))


def test_a_file_is_read_once_until_it_changes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SMALL_BYTES", 0)
    (path := tmp_path / "v").write_text("good 1 2\n")
    os.utime(path, (0, 0))
    first = build(data, path=str(path)).matrix
    with monkeypatch.context() as patch:
        patch.setattr(views, "from_file", None)
        np.testing.assert_array_equal(build(data, path=str(path)).matrix, first)
    path.write_text("good 3 4\n")
    assert build(data, path=str(path)).median_norm == 5


@pytest.mark.parametrize("kind", ["word2vec", "fasttext"])
def test_trained_views_are_seeded_and_only_fasttext_reaches_new_words(data, kind, tmp_path, monkeypatch):
    first = build(data, train=kind, dim=8).matrix
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path))
    np.testing.assert_array_equal(build(data, train=kind, dim=8).matrix, first)
    assert not np.array_equal(build(data, seed=1, train=kind, dim=8).matrix, first)
    assert first[data.words.index("good")].any()
    assert first[data.words.index("goodness")].any() == (kind == "fasttext")
