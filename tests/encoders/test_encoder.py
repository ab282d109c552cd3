"""Pooled vectors, tokens' vectors and word tables, against sentence-transformers and transformers themselves."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, save_file

from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.windows import cover
from compalign_ray.errors import InputError
from compalign_ray.training import cards
from tests.encoders.tiny import change_settings, tiny_encoder

TEXTS = ["The film was good", "not bad!", "", "a", "playing, naïve 😀", " the  word ", "not bad!"]
LONG = " ".join(np.random.default_rng(0).choice(["good", "bad", "film", "not", "the"], 100))
POOLED = [Request("pooled")]
TOKENS = [Request("tokens")]
FAMILIES = ["bert", "distilbert", "electra", "gpt2", "mpnet", "roberta", "t5"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return Encoder(locate(str(tiny_encoder(tmp_path_factory.mktemp("encoder")))))


def peer(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def states(folder, text):
    """Return [layers + 1, pieces, width] as transformers computes it, and the characters of each piece."""
    from transformers import AutoModel, AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt", return_offsets_mapping=True)
    model = AutoModel.from_pretrained(folder)
    if model.config.is_encoder_decoder:
        model = model.encoder
    with torch.no_grad():
        output = model(input_ids=inputs["input_ids"], output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy(), inputs["offset_mapping"][0].tolist()


def assert_close_in_float16(actual, expected):
    assert_allclose(actual, expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_pooled_vectors_are_those_of_sentence_transformers(tmp_path, family):
    folder = tiny_encoder(tmp_path, family=family)
    (vectors,) = Encoder(locate(str(folder))).encode(TEXTS, POOLED)
    assert vectors.dtype == np.float32
    assert_allclose(vectors, peer(folder).encode(TEXTS), atol=1e-5)


@pytest.mark.parametrize("pooling", ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken", ["cls", "max"]])
@pytest.mark.parametrize("pools_prefix", [True, False])
@pytest.mark.slow
def test_every_pooling_is_that_of_sentence_transformers(tmp_path, pooling, pools_prefix):
    folder = tiny_encoder(tmp_path, pooling=pooling, normalize=False)
    change_settings(folder / "1_Pooling/config.json", include_prompt=pools_prefix)
    (vectors,) = Encoder(locate(str(folder))).encode(TEXTS, POOLED, prefix="query: ")
    assert_allclose(vectors, peer(folder).encode(TEXTS, prompt="query: "), atol=1e-5)


def test_a_dense_module_and_a_default_prompt_are_applied(tmp_path):
    from sentence_transformers.base.modules import Dense

    model = peer(tiny_encoder(tmp_path / "plain", normalize=False))
    model.append(Dense(16, 5))
    model.prompts = {"query": "query: "}
    model.default_prompt_name = "query"
    model.save(str(tmp_path / "dense"), create_model_card=False)
    files = locate(str(tmp_path / "dense"))
    last, both = Encoder(files).encode(TEXTS, [Request("pooled"), Request("pooled", (1, -1))])
    assert_allclose(last, model.encode(TEXTS), atol=1e-5)
    assert both.shape[1] == files.pooled_width((1, -1)) == 16 + 5
    (config,) = (tmp_path / "dense").glob("*_Dense/config.json")
    change_settings(config, use_residual=True)
    with pytest.raises(
        InputError, match="has a Dense module with a residual connection, so only sentence-transformers"
    ):
        Encoder(locate(str(tmp_path / "dense")))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_a_token_is_the_mean_of_its_pieces_at_every_layer(tmp_path, family):
    folder = tiny_encoder(tmp_path, family=family, pooling=None)
    text = "Playing isn't  bad."
    tokens = ["playing", "is", "n't", "bad", "."]
    spans = [(0, 7), (8, 10), (10, 13), (15, 18), (18, 19)]
    expected, offsets = states(folder, "a: " + text)
    owners = [[start < b - 3 and a - 3 < stop for a, b in offsets] for start, stop in spans]
    encoder = Encoder(locate(str(folder)))
    for layer in range(3):
        (matrix,) = encoder.encode(["a", text], [Request("tokens", layer)], [["a"], tokens], prefix="a: ")
        assert matrix.dtype == np.float16
        assert_close_in_float16(matrix[1:], [expected[layer, pieces].mean(axis=0) for pieces in owners])


def test_one_pass_serves_several_layers_and_both_forms(encoder):
    tokens = [text.split() for text in TEXTS]
    requests = [Request("pooled"), Request("pooled", (0, 1)), Request("tokens", 1), Request("tokens", -1)]
    rows = []
    embeddings = encoder.transformer.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _module, inputs, _output: rows.append(len(inputs[0]))):
        together = encoder.encode(TEXTS, requests, tokens)
    assert sum(rows) == len(set(TEXTS))
    for request, matrix in zip(requests, together, strict=True):
        assert_array_equal(matrix, encoder.encode(TEXTS, [request], tokens)[0])
    mean = states(encoder.files.folder, TEXTS[0])[0][1].mean(axis=0)
    assert_allclose(together[1][0, 16:], mean / np.linalg.norm(mean), atol=1e-5)


def test_tokens_that_do_not_spell_their_text_are_read_with_spaces(encoder):
    tokens = [["the", "film", "be", "good"]]
    pooled, lemmas = encoder.encode(["The films were good"], POOLED + TOKENS, tokens)
    assert_close_in_float16(lemmas, encoder.encode(["the film be good"], TOKENS, tokens)[0])
    assert_allclose(pooled, encoder.encode(["The films were good"], POOLED)[0], atol=1e-5)


@given(st.lists(st.text(st.characters(), max_size=80), max_size=4))
def test_any_text_gets_the_same_vectors_alone_as_among_others(encoder, texts):
    pooled, tokens = encoder.encode(texts, POOLED + TOKENS, [text.split(" ") for text in texts])
    assert pooled.shape == (len(texts), 16)
    assert tokens.shape == (sum(text.count(" ") + 1 for text in texts), 16)
    if texts:
        last = encoder.encode(texts[-1:], POOLED + TOKENS, [texts[-1].split(" ")])
        assert_allclose(pooled[-1:], last[0], atol=1e-5)
        assert_close_in_float16(tokens[-len(last[1]) :], last[1])


@given(st.integers(0, 300), st.integers(1, 40))
def test_windows_overlap_and_each_piece_belongs_to_one(length, room):
    _, starts, own_starts, own_stops = cover(np.array([length]), np.array([room]))
    assert [piece for owned in map(range, own_starts, own_stops) for piece in owned] == list(range(length))
    assert (starts <= own_starts).all()
    assert (own_stops <= starts + room).all()
    assert (np.diff(starts) <= max(room * 3 // 4, 1)).all()


def test_a_long_text_is_read_in_windows_that_each_have_the_prefix(encoder):
    words = LONG.split()[:40]
    pooled, tokens = encoder.encode([" ".join(words)], POOLED + TOKENS, [words], prefix="query: ")
    # Beside two special pieces and two of the prefix, a window holds 28 words. The two windows meet at word 20.
    first = states(encoder.files.folder, "query: " + " ".join(words[:28]))[0][-1]
    second = states(encoder.files.folder, "query: " + " ".join(words[12:]))[0][-1]
    pieces = np.concatenate([first[: 3 + 20], second[3 + 8 :]])
    assert_close_in_float16(tokens, pieces[3:-1])
    assert_allclose(pooled[0], pieces.mean(axis=0) / np.linalg.norm(pieces.mean(axis=0)), atol=1e-5)


def test_max_length_cuts_as_sentence_transformers_does(encoder):
    pooled, tokens = encoder.encode([LONG], POOLED + TOKENS, [LONG.split()], max_length=32)
    assert_allclose(pooled, peer(encoder.files.folder).encode([LONG]), atol=1e-5)
    assert tokens.any(axis=1).tolist() == [True] * 30 + [False] * 70


@pytest.mark.parametrize(("keep_end", "from_start"), [(0.75, 2), (1, 0)])
def test_keep_end_reads_a_text_as_if_its_middle_were_not_there(encoder, keep_end, from_start):
    words = LONG.split()
    ends = words[:from_start] + words[from_start - 8 :]
    options = {"prefix": "query: ", "max_length": 12}
    texts = [LONG, "good", ""]
    pooled, tokens = encoder.encode(texts, POOLED + TOKENS, [words, ["good"], []], keep_end=keep_end, **options)
    expected = encoder.encode([" ".join(ends), *texts[1:]], POOLED + TOKENS, [ends, ["good"], []], **options)
    assert_allclose(pooled, expected[0], atol=1e-5)
    assert_close_in_float16(tokens[tokens.any(axis=1)], expected[1])
    assert not tokens[from_start : len(words) + from_start - 8].any()


def test_a_word_table_reads_each_word_alone(encoder):
    table = encoder.word_table(["good", "plays", " "], layer=1)
    assert table.dtype == np.float32
    for row, word in zip(table, ["good", "plays"], strict=False):
        assert_close_in_float16(row, states(encoder.files.folder, word)[0][1, 1:-1].mean(axis=0))
    assert not table[2].any()


def test_tf32_is_float32_on_a_cpu(encoder):
    (vectors,) = Encoder(encoder.files, "tf32").encode(TEXTS, POOLED)
    assert np.array_equal(vectors, encoder.encode(TEXTS, POOLED)[0])


def test_bfloat16_is_close_to_float32(encoder):
    (vectors,) = Encoder(encoder.files, "bfloat16").encode(TEXTS, POOLED)
    (exact,) = encoder.encode(TEXTS, POOLED)
    assert vectors.dtype == np.float32
    assert 1e-5 < np.abs(vectors - exact).max() < 0.05


def test_an_encoder_that_outgrows_the_card_goes_on_with_the_cpu(encoder, monkeypatch):
    monkeypatch.setattr(cards, "local_device", lambda: torch.device("cpu", 0))  # stands in for a card
    (expected,) = encoder.encode(TEXTS, POOLED)
    anywhere = Encoder(encoder.files, device="auto")
    assert np.array_equal(anywhere.encode(TEXTS, POOLED)[0], expected)
    anywhere._card_copy.on_card.register_forward_pre_hook(lambda *_: torch.empty(2**60))
    with pytest.warns(UserWarning, match="The CPU is used in place of the GPU.*does not fit in the memory"):
        assert np.array_equal(anywhere.encode(TEXTS, POOLED)[0], expected)


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        (Request("pooled", 3), {}, "no layer 3. Choose from 0"),
        (Request("tokens", (1, 2)), {}, "takes one layer"),
        (Request("pooled"), {"max_length": 2}, "Raise it to 3"),
        (Request("pooled"), {"prefix": LONG}, "Shorten `prefix`"),
    ],
)
def test_an_impossible_option_is_explained(encoder, asked, options, message):
    with pytest.raises(InputError, match=message):
        encoder.encode(["a"], [asked], [["a"]], **options)


def test_running_out_of_memory_while_encoding_is_explained(encoder):
    greedy = encoder.transformer.register_forward_pre_hook(lambda *_: torch.empty(2**60))
    with greedy, pytest.raises(InputError, match="does not fit in the memory"):
        encoder.encode(["a"], POOLED)


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    path = tiny_encoder(tmp_path) / "model.safetensors"
    save_file({name: tensor * torch.nan for name, tensor in load_file(path).items()}, path)
    with pytest.raises(InputError, match="not numbers"):
        Encoder(locate(str(tmp_path))).encode(["a"], POOLED)


@pytest.mark.slow
def test_the_real_minilm_agrees_with_sentence_transformers():
    """This test asks the Hugging Face hub, and falls back on its cache. HF_HUB_OFFLINE=1 keeps it to the cache."""
    try:
        files = locate("sentence-transformers/all-MiniLM-L6-v2")
    except InputError as error:
        pytest.skip(str(error))
    texts = ["I sat on the river bank", "The bank refused my loan", "My bank raised its fees", *TEXTS]
    tokens = [text.lower().split() for text in texts]
    pooled, vectors = Encoder(files).encode(texts, POOLED + TOKENS, tokens)
    assert len(files.revision) == 40
    assert_allclose(pooled, peer(files.folder).encode(texts), atol=1e-5)
    banks = vectors[[token == "bank" for row in tokens for token in row]].astype(np.float32)
    river, loan, fees = banks / np.linalg.norm(banks, axis=1, keepdims=True)
    assert loan @ fees > loan @ river
