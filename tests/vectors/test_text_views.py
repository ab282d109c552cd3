"""Views of whole texts: a sentence encoder, and paragraph vectors."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.encoders.files import find_folder
from compalign_ray.errors import InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from compalign_ray.vectors.sentence_encoder import SentenceEncoder
from tests.support import invoke, run_here, tiny_space, write_csv


@pytest.fixture
def encoder(tmp_path):
    """A real BERT, very small and untrained, saved as sentence-transformers saves one."""
    library, transformers = pytest.importorskip("sentence_transformers"), pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "word", "not", *(f"##{n}" for n in range(10))]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.set_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    library.SentenceTransformer(str(tmp_path / "bert")).save(str(tmp_path / "encoder"), create_model_card=False)
    return tmp_path / "encoder"


def test_each_model_keeps_the_views_that_it_can_read():
    grid = "grid={model: [sentence-encoder, paragraph-vector, cnn], views: [A, M, A+M]}"
    space = tiny_space("embeddings.M={encoder: some/name}", grid)
    assert [(cell.name, cell.trials[0]["views"], space.reference_of(cell)) for cell in space.cells] == [
        ("sentence-encoder", "M", None),
        ("paragraph-vector", "doc2vec", "sentence-encoder"),
        ("cnn A", "A", "sentence-encoder"),
        ("cnn A+M", "A+M", "sentence-encoder"),
    ]
    assert tiny_space("grid={model: [cnn, paragraph-vector]}").cells[0].trials[0]["views"] == "A+B+C"
    two = tiny_space("embeddings.M={encoder: a/b}", "embeddings.N={encoder: c/d}", grid, "grid.views=[A+M, A+N, B+N]")
    assert [cell.name for cell in two.cells[:2]] == ["sentence-encoder M", "sentence-encoder N"]


def test_init_adds_the_encoder_alone_and_beside_the_words(encoder, tmp_path):
    options = ("--out", tmp_path / "s.yaml", "--encoder", encoder, "--vectors", generate("a.vec"))
    invoke("init", generate("train.csv"), *options)
    names = [cell.name for cell in load_space(tmp_path / "s.yaml").cells]
    assert {"linear-probe text", "lstm-classify tokens", "lstm-classify a", "lstm-classify a+tokens"} <= set(names)


@pytest.mark.slow
def test_the_same_weights_under_another_pooling_are_another_encoder(encoder, tmp_path):
    settings = shutil.copytree(encoder, tmp_path / "first") / "1_Pooling/config.json"
    settings.write_text(settings.read_text().replace('"mean"', '"cls"'))
    identities = [find_folder(str(folder)).whole_identity() for folder in (encoder, encoder, tmp_path / "first")]
    assert identities[0] == identities[1] != identities[2]


@pytest.mark.slow
def test_the_vectors_are_the_librarys_own_in_the_texts_order(encoder):
    texts, view = ["good1 word7 bad2", "bad", "good1 word7 bad2", "not good"], SentenceEncoder(str(encoder))
    np.testing.assert_allclose(view.embed(texts, [], SILENT), view.network.encode(texts), atol=1e-5)
    with pytest.raises(InputError, match="Cannot load the modules of the encoder"):
        SentenceEncoder(str(encoder / "1_Pooling"))


@pytest.mark.slow
def test_paragraph_vectors_tell_topics_apart_and_repeat_in_another_process(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(" ".join(f"{topic}{n}x" for n in rng.integers(200, size=15)), topic) for topic in "ab" * 200]
    task = f"task={{format: table, train: {write_csv(tmp_path / 't.csv', [('text', 'label'), *rows])}}}"
    changes = (task, "embeddings={P: {train: doc2vec, dim: 8, epochs: 10}}", "grid={model: [paragraph-vector]}")
    snapshot = run_here(tiny_space(*changes, "samples=1", "fixed.lr=0.05"), tmp_path / "out")
    assert snapshot.history(snapshot.confirmations(snapshot.plan.cells[0])[0]).test.score == 1
    api.export(tmp_path / "out", tmp_path / "model")
    command = [sys.executable, "-m", "compalign_ray", "predict", tmp_path / "model"]
    elsewhere = subprocess.check_output(
        command, input="b1x a2x b3x\n", text=True, env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    assert invoke("predict", tmp_path / "model", input="a9x\nb1x a2x b3x\n").stdout.splitlines()[2] in elsewhere
