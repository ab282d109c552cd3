"""The pieces and the network that fine-tuning uses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load, save
from torch.nn.utils.rnn import pad_sequence

from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.network import load_network
from compalign_ray.encoders.tokenizer import Tokenizer
from tests.encoders.tiny import tiny_encoder

TEXTS = ["the film was good", "", "not bad " * 30]


def padded(pieces):
    def pad(values):
        return pad_sequence(torch.from_numpy(values).split(pieces.lengths.tolist()), batch_first=True)

    type_ids = None if pieces.type_ids is None else pad(pieces.type_ids)
    return pad(pieces.ids), type_ids, pad(np.ones_like(pieces.ids)).bool()


def test_the_pieces_of_pairs_are_those_of_transformers(tmp_path):
    from transformers import AutoTokenizer

    pieces = Tokenizer(locate(str(tiny_encoder(tmp_path)))).pieces(TEXTS[::2], ["a", "the word"], "query: ", 12)
    first_texts = ["query: " + text for text in TEXTS[::2]]
    expected = AutoTokenizer.from_pretrained(tmp_path)(first_texts, ["a", "the word"], truncation=True, max_length=12)
    assert pieces.lengths.tolist() == [10, 12]
    assert pieces.ids.tolist() == np.concatenate(expected["input_ids"]).tolist()
    assert pieces.type_ids.tolist() == np.concatenate(expected["token_type_ids"]).tolist()


def test_keep_end_takes_pieces_from_both_ends_of_each_text_of_a_pair(tmp_path):
    tokenizer = Tokenizer(locate(str(tiny_encoder(tmp_path))))
    long = "good good " + "the " * 20 + "a word"
    cut = tokenizer.pieces([long, "", long], [long, long, ""], "", 11, keep_end=0.5)
    short, longer = "good good a word", "good good the the the the a word"
    expected = tokenizer.pieces([short, "", longer], [short, longer, ""], "", 11)
    assert (cut.ids.tolist(), cut.type_ids.tolist()) == (expected.ids.tolist(), expected.type_ids.tolist())
    alone = tokenizer.pieces([long, ""], None, "query: ", 6, keep_end=1)
    assert alone.ids.tolist() == tokenizer.pieces(["a word", ""], None, "query: ").ids.tolist()


@pytest.mark.parametrize("family", ["bert", "distilbert", "electra", "gpt2", "mpnet", "roberta", "t5"])
@pytest.mark.slow
def test_a_network_starts_as_the_encoder_trains_and_is_restored_from_a_copy(tmp_path, family):
    files = locate(str(tiny_encoder(tmp_path / "encoder", family=family, normalize=False)))
    inputs = padded(Tokenizer(files).pieces(TEXTS))
    network = load_network(files)
    assert network.training
    vectors = network.eval()(*inputs)
    assert vectors.shape == (3, network.width)
    assert_allclose(vectors.detach(), Encoder(files).encode(TEXTS, [Request("pooled")], max_length=32)[0], atol=1e-5)

    with torch.autocast("cpu", torch.bfloat16):
        network(*inputs)[:, 0].sum().backward()
    (frozen,) = (parameter for parameter in network.parameters() if parameter.grad is None)
    assert frozen is network.transformer.get_input_embeddings().weight
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    assert not torch.allclose(network(*inputs), vectors)

    files.copy_files(tmp_path / "copy", weights=False)
    assert not list((tmp_path / "copy").rglob("*.safetensors"))
    copy = replace(files, folder=tmp_path / "copy")
    restored = load_network(copy, weights=False).eval()
    restored.load_state_dict(load(save(network.state_dict())))
    again = padded(Tokenizer(copy).pieces(TEXTS))
    assert torch.allclose(restored(*again), network(*inputs), atol=1e-6)
