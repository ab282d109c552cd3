"""An encoder gives its library's vectors, or is refused with the true cause."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from compalign_ray.encoders import inspection
from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.layout import NeedsSentenceTransformers
from compalign_ray.encoders.network import load_network
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.errors import InputError
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.training import cards
from compalign_ray.vectors.sentence_encoder import SentenceEncoder
from tests.encoders.test_encoder import assert_close_in_float16, peer, states
from tests.encoders.test_in_studies import SHORT, assert_export_repeats
from tests.encoders.test_network import padded
from tests.encoders.tiny import change_settings, tiny_encoder, use_sentencepiece
from tests.support import tiny_space

pytestmark = pytest.mark.slow
# The first two are near enough in length to share a padded batch.
TEXTS = ["the film was not a good word", "the film was not a play", "bad", "not bad", "a word"]
WITH_AUTO_MAP = ["nomic_bert", "gte", "eurobert"]
TEMPLATE = "{% for message in messages %}query: {{ message['content'] }} !{% endfor %}"
PROBE = "grid={model: [linear-probe]}"


def pooled(folder):
    return Encoder(locate(str(folder))).encode(TEXTS, [Request("pooled")])[0]


def one_by_one(model):
    """FNet's vectors in a batch of sentence-transformers depend on the other texts."""
    return model.encode(TEXTS, batch_size=1)


@pytest.mark.parametrize("family", [*WITH_AUTO_MAP, "deberta-v2", "squeezebert", "opt", "xlm", "fnet", "modernbert"])
def test_a_family_gives_its_librarys_vectors_frozen_and_for_fine_tuning(family, tmp_path):
    folder = tiny_encoder(tmp_path / "encoder", family=family, normalize=False)
    if family == "deberta-v2":
        use_sentencepiece(folder)
    expected = one_by_one(peer(folder))
    if family in WITH_AUTO_MAP:
        (folder / "modeling.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        change_settings(folder / "config.json", auto_map={"AutoConfig": "modeling.A", "AutoModel": "modeling.B"})
    assert_allclose(pooled(folder), expected, atol=1e-5)

    files = locate(str(folder))
    assert files.layout.ignores_padding == (family != "fnet")
    assert (files.layout.layers, files.layout.limit, files.pooled_width()) == (2, 32, expected.shape[1])
    vectors = load_network(files).eval()(*padded(Tokenizer(files).pieces(TEXTS)))
    assert vectors.requires_grad
    assert_allclose(vectors.detach(), expected, atol=1e-5)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ["squeezebert", "fnet", "modernbert"])
def test_an_inner_layer_is_that_of_transformers(family, tmp_path):
    folder = tiny_encoder(tmp_path, family=family, pooling=None)
    (tokens,) = Encoder(locate(str(folder))).encode(["not bad"], [Request("tokens", 1)], [["not", "bad"]])
    assert_close_in_float16(tokens, states(folder, "not bad")[0][1, 1:-1])


def test_fnet_encodes_under_bfloat16_which_is_the_default_on_a_card(tmp_path):
    folder = tiny_encoder(tmp_path, family="fnet")
    (vectors,) = Encoder(locate(str(folder)), "bfloat16").encode(TEXTS, [Request("pooled")])
    assert_allclose(vectors, pooled(folder), atol=1e-5)


def test_the_error_of_a_model_on_the_hub_is_not_quoted(monkeypatch):
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", Mock(side_effect=ValueError("Bearer hf_made_up")))
    with pytest.raises(InputError, match=r"some/name \(ValueError\)"):
        SentenceEncoder("some/name")


def test_a_layer_before_opts_projection_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Layer 1 .* another shape than its last layer"):
        locate(str(tiny_encoder(tmp_path, family="opt"))).layer_numbers(1)


@pytest.mark.parametrize("family", ["roberta", "mpnet", "gpt2"])
def test_the_limit_is_the_number_of_positions_if_a_larger_one_is_declared(family, tmp_path):
    folder = tiny_encoder(tmp_path, family=family)
    change_settings(folder / "sentence_bert_config.json", max_seq_length=99)
    assert locate(str(folder)).layout.limit == 32


def test_truncate_dim_cuts_the_vectors_changes_the_identity_and_reaches_an_export(tmp_path):
    folder = tiny_encoder(tmp_path / "encoder")
    whole = locate(str(folder))
    (folder / "config_sentence_transformers.json").write_text(json.dumps({"truncate_dim": 5}))
    assert pooled(folder).shape == (len(TEXTS), 5)
    assert_allclose(pooled(folder), one_by_one(peer(folder)), atol=1e-5)
    assert locate(str(folder)).identity != whole.identity
    assert_export_repeats(tiny_space(f"embeddings={{M: {{encoder: {folder}}}}}", PROBE, *SHORT), tmp_path)


def with_chat_template(folder, target):
    """Save a plain model with a template, as sentence-transformers then saves it."""
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    peer(folder).save(str(target), create_model_card=False)
    return target


def test_a_saved_chat_template_is_applied_by_the_library_and_off_the_card_if_asked(tmp_path, monkeypatch):
    plain = tiny_encoder(tmp_path / "plain", pooling=None)
    folder = with_chat_template(plain, tmp_path / "chat")
    with pytest.raises(NeedsSentenceTransformers, match="puts each text into a chat template"):
        locate(str(folder))

    space = tiny_space(f"embeddings={{M: {{encoder: {folder}}}}}", PROBE, *SHORT, "resources.gpu=0")
    with monkeypatch.context() as patch:
        patch.setattr(cards, "local_device", lambda: torch.device("meta"))  # a card that gives no numbers
        variant = prepare(space, SILENT).variants["plain"]
    texts = variant.texts["dev"].to_pylist()
    vectors = variant.data.splits["dev"].text_views["M"]
    assert_allclose(vectors, peer(folder).encode(texts), atol=1e-5)
    assert not np.allclose(vectors, Encoder(locate(str(plain))).encode(texts, [Request("pooled")])[0], atol=1e-2)


def test_a_setting_that_only_the_library_follows_is_named(tmp_path):
    folder = tiny_encoder(tmp_path)
    change_settings(folder / "sentence_bert_config.json", processing_kwargs={"text": {"add_special_tokens": False}})
    with pytest.raises(NeedsSentenceTransformers, match="was saved with processing_kwargs"):
        locate(str(folder))


def test_a_decoder_without_a_pad_token_works_in_a_study_and_in_the_library(tmp_path):
    folder = tiny_encoder(tmp_path / "encoder", family="llama", pooling="lasttoken")
    expected = one_by_one(peer(folder))
    change_settings(folder / "tokenizer_config.json", pad_token=None)
    with pytest.raises(ValueError, match="does not have a padding token"):
        one_by_one(peer(folder))
    assert_allclose(pooled(folder), expected, atol=1e-5)
    assert_allclose(SentenceEncoder(str(folder)).embed(TEXTS, [], SILENT), expected, atol=1e-5)
    assert_export_repeats(tiny_space(f"embeddings={{M: {{encoder: {folder}}}}}", PROBE, *SHORT), tmp_path)


def test_a_new_study_loads_no_sentence_transformer_and_inspects_an_encoder_once(tmp_path, monkeypatch):
    monkeypatch.delattr("sentence_transformers.SentenceTransformer")
    folder = tiny_encoder(tmp_path / "encoder", seed=17)
    space = tiny_space(f"embeddings={{M: {{encoder: {folder}}}}}", PROBE, *SHORT)
    first = prepare(space, SILENT).variants["plain"].search_hashes()
    monkeypatch.delattr(inspection, "_inspect")
    assert prepare(space, SILENT).variants["plain"].search_hashes() == first
