"""An export gives an unseen word the vector that the study would have given it."""

import numpy as np
import pytest
import spacy
from gensim.models import FastText
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.vectors import Vectors

from compalign_ray import api
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.space.loading import load_space
from compalign_ray.vectors.sources import from_gensim, from_spacy
from tests.support import run_here, write_csv

WORDS = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=24)


def fasttext(**options):
    model = FastText([["good", "film"]], vector_size=4, min_count=1, bucket=997, workers=1, epochs=1, **options)
    return from_gensim(model.wv, set(), prefix="/é/")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    table = np.random.default_rng(0).random((997, 4), np.float32)
    pipeline = spacy.blank("xx")
    pipeline.vocab.vectors = Vectors(data=table, mode="floret", minn=4, maxn=5, hash_count=4, hash_seed=2166136261)
    pipeline.to_disk(folder := tmp_path_factory.mktemp("floret"))
    return [fasttext(), fasttext(min_n=1, max_n=2), fasttext(min_n=9, max_n=9), from_spacy(str(folder), set())]


@pytest.mark.slow
@settings(max_examples=50, derandomize=True, deadline=None)
@given(word=WORDS)
def test_buckets_give_the_vectors_of_gensim_and_of_floret(sources, word):
    for source in sources:
        np.testing.assert_allclose(source.buckets.vector(word), source.subwords(word), atol=1e-6)


@pytest.mark.slow
def test_unseen_words_get_the_answers_of_a_study_that_was_tested_on_them(tmp_path, quick_exporter):
    train = [(f"a {word} film {n}", label) for n in range(30) for word, label in (("good", "yes"), ("awful", "no"))]
    # They are new, known to the other view alone, and another case of a word that the test split or a view has.
    unseen = ["goodish filmé", "a splendid film", "Awfully good", "GOOD film", "goodness"]
    (tmp_path / "v.txt").write_text("a 0 1\nfilm 0 -1\ngood 1 0\nawful -1 0\nsplendid 1 1\n")
    space = {
        "task": {"format": "table", "train": str(write_csv(tmp_path / "train.csv", [("text", "label"), *train]))},
        "embeddings": {"V": {"path": str(tmp_path / "v.txt")}, "F": {"train": "fasttext", "dim": 6, "epochs": 1}},
        "grid": {"model": ["sum-of-words"]},
        "fixed": {"lr": 0.05},
        "asha": {"max_epochs": 1},
        "confirm": {"seeds": 1},
    }

    def export(name, tested, **options):
        test = write_csv(tmp_path / f"{name}.csv", [("text", "label"), *((text, "yes") for text in tested)])
        run_here(load_space(space, [f"task.test={test}"]), tmp_path / "study")
        api.export(tmp_path / "study", tmp_path / name, refit=False, **options)
        return api.load_model(tmp_path / name)

    expected = export("seen", unseen).predict(unseen)
    found = export("unseen", ["awfully"], format="onnx").predict(unseen)
    assert None not in found.labels
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=2e-3)
    np.testing.assert_allclose(OnnxModel(tmp_path / "unseen").predict(unseen)[1], found.probabilities, atol=1e-4)
    without = export("small", ["awfully"], words=0).predict(unseen)
    assert np.abs(without.probabilities - expected.probabilities)[0].max() > 0.01
