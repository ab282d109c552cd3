"""The ONNX runtime's own tokens, n-grams and encoders, against spaCy, scikit-learn and transformers."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from compalign_ray.corpora.tokens.tokenising import tokenise
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.view import EncoderView, encode_views
from compalign_ray.export.onnx.converting import Converter
from compalign_ray.export.onnx.runtime.model import FrozenEncoder
from compalign_ray.export.onnx.runtime.networks import NewTexts
from compalign_ray.export.onnx.runtime.sessions import Graphs
from compalign_ray.export.onnx.runtime.tokens import Tokeniser
from compalign_ray.export.onnx.token_rules import token_rules
from compalign_ray.models.controls.terms import character_ngrams, word_ngrams
from compalign_ray.progress import SILENT
from tests.encoders.tiny import change_settings, tiny_encoder

pytestmark = pytest.mark.usefixtures("quick_exporter")
BITS = [*"  \t\xa0.,:;!?()[]'\"’-–/$%+*<>@#_=…", "...", "--", "'s", "km", "10", "3.5", "Ab", "é", "日本", "ที่", "😀"]
BITS += ["http://a.org/b?c=1", "a@b.com", "word"]
TEXTS = ["The film isn't  bad.", "x", "a <pad> [SEP] é 😀", " ".join(["play the word, not a film"] * 12)]


def assert_tokens_are_spacys(language, count):
    rules = json.loads(json.dumps(token_rules(language)))
    rng = random.Random(0)
    specials = list(rules["specials"]) or BITS
    texts = [
        "".join(rng.choice(rng.choice([BITS, BITS, specials])) for _ in range(rng.randint(1, 6))) for _ in range(count)
    ]
    texts.append("a." * 150)
    expected = [
        row or [""] for row in tokenise(pa.array(texts, pa.large_string()), "plain", language, SILENT).to_pylist()
    ]
    assert list(map(Tokeniser(rules), texts)) == expected


@pytest.mark.parametrize("language", ["en", "de", "tr", "zh", "xx-chars"])
@pytest.mark.slow
def test_tokens_are_spacys(language):
    assert_tokens_are_spacys(language, 1500)


@given(st.text(st.sampled_from("aAbİ_1 .\t\n\xa0é日")))
def test_ngrams_are_scikit_learns(text):
    assert word_ngrams(text) == CountVectorizer(ngram_range=(1, 2)).build_analyzer()(text)
    found = [ngram for word in text.lower().split() for ngram in character_ngrams(word)]
    assert found == CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)).build_analyzer()(text)


def assert_views_are_torchs(folder, graphs):
    files = locate(str(folder))
    views = {
        "pooled": EncoderView(files=files, kind="encoder", layers=(0, 2), prefix="a: ", max_length=None),
        "tokens": EncoderView(files=files, kind="tokens", layers=(2,), prefix="a: ", max_length=None),
    }
    encoder = views["pooled"].encoder("cpu")
    tokens = [text.split() for text in TEXTS]
    with torch.no_grad():
        settings = Converter(graphs).write_encoder("encoder", encoder, views)
    found = FrozenEncoder(Graphs(graphs, threads=1), settings).views(NewTexts(TEXTS, 1, tokens, {}))
    pooled, in_context = encode_views(encoder, list(views.values()), TEXTS, tokens)
    np.testing.assert_allclose(found["pooled"], pooled, atol=2e-5)
    np.testing.assert_allclose(found["tokens"], in_context, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["roberta", "mpnet", "modernbert"])
def test_other_families_of_encoders_in_every_way_of_pooling(family, tmp_path):
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
    folder = tiny_encoder(tmp_path / "files", family=family, pooling=modes, normalize=family == "mpnet")
    change_settings(folder / "1_Pooling/config.json", include_prompt=family != "roberta")
    assert_views_are_torchs(folder, tmp_path / "graphs")


@pytest.mark.slow
def test_a_dense_module_is_applied(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Dense

    model = SentenceTransformer(str(tiny_encoder(tmp_path / "plain", family="distilbert")), device="cpu")
    model.append(Dense(16, 5))
    model.save(str(tmp_path / "dense"), create_model_card=False)
    assert_views_are_torchs(tmp_path / "dense", tmp_path / "graphs")
