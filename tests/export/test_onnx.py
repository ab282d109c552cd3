"""`export --format onnx`: every graph against torch, and the folder on its own."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from compalign_ray import api
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.export.onnx import sequences
from compalign_ray.export.onnx.runtime.model import OnnxModel
from tests.encoders.tiny import tiny_encoder
from tests.lecture import lecture_space
from tests.support import invoke, run_here, tiny_space
from tests.training.test_table_targets import space_of
from tests.treebanks import treebank_space

pytestmark = pytest.mark.slow
SHORT = ("samples=1", "asha.max_epochs=1", "task.limit={train: 64, dev: 20, test: 20}")
TEXTS = [
    "good1 word3 not bad2.",
    "x",
    "GOOD1, isn't it (bad3)?!  Naïve 😀 日本語\tword7",
    "\u200b",
    "=word190 word191 good38 <br /> The film is great",
    " ".join(f"word{n % 50} good{n % 7}" for n in range(40)),
]
ONLY_REQUIREMENTS = """
import runpy, sys
allowed = {"runtime", *sys.argv.pop(1).split(), *sys.stdlib_module_names}

class Refuse:
    def find_spec(name, path, target=None):
        if name.partition(".")[0] not in allowed and not name.startswith("_sysconfig"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Refuse)
sys.path[0] = sys.argv[1]
sys.argv[:2] = [sys.argv[1] + "/predict.py"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """The encoder reads 32 pieces, and many texts have more."""
    encoder = tiny_encoder(tmp_path_factory.mktemp("encoder"))
    return (
        "embeddings={A: {path: 'generated:a.vec'}, L: {learn: 5}, "
        f"P: {{encoder: {encoder}, layer: [1, 2]}}, Q: {{encoder: {encoder}, prefix: 'query: ', max_length: 12}}, "
        f"T: {{tokens: {encoder}}}, U: {{tokens: {encoder}, layer: 1}}, S: {{words: {encoder}}}}}"
    )


def assert_same_as_torch(folder):
    model = api.load_model(folder)
    columns = [TEXTS, TEXTS[1:] + TEXTS[:1]][: len(model.columns)]
    expected = model.predict(*columns)
    labels, probabilities = OnnxModel(folder, threads=1).predict(*columns)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
    if model.kind.predicts_labels:
        assert labels == expected.labels
    else:
        np.testing.assert_allclose(np.array(labels, float), np.array(expected.labels, float), rtol=1e-3)
    for graph in folder.rglob("*.onnx"):
        onnx.checker.check_model(graph, full_check=True)


def assert_every_cell_converts(space, tmp_path):
    cells = run_here(space, tmp_path / "out").plan.cells
    for cell in cells:
        api.export(tmp_path / "out", tmp_path / "model", cell=cell.name, format="onnx")
        assert_same_as_torch(tmp_path / "model")
    return cells


PAIRS = "task.text2=TEXT"
SMALL_CCA = ("fixed.kcca_landmarks=16", "fixed.dcca_steps=2", "fixed.latent=4")


@pytest.mark.parametrize(
    "changes",
    [
        ["grid={model: [align-embed-shared, align-embed-separate], views: [A+T+L+P]}"],
        ["grid={model: [align-attention-shared, align-attention-separate], views: [S+A+U]}", PAIRS],
        ["grid={model: [lstm-classify], views: [A]}", "fixed.attention=linear", "fixed.readout=attention"],
        ["grid={model: [lstm, bilstm-max], views: [A]}", "fixed.layers=2", "fixed.tune_embeddings=true"],
        ["grid={model: [sum-of-words], views: [A+L], fusion: [average, gcca, dme]}", "fixed.head_hidden=4"],
        ["grid={model: [lstm], views: [A+T+L, A], fusion: [kcca, dcca]}", *SMALL_CCA],
        ["grid={model: [cnn], views: [A+T+Q]}", PAIRS, "fixed.pairing=joined"],
        ["grid={model: [cnn], views: [U+P]}", "fixed.window=6", "fixed.window_step=4"],
        ["grid={model: [lstm], views: [T]}", "fixed.window=6", "fixed.vote=majority", "fixed.normalize=false"],
        ["grid={model: [ngram-linear, linear-probe], views: [A+T+P]}", PAIRS],
        ["grid={model: [sentence-encoder, fine-tune], views: [Q+P]}", PAIRS],
    ],
    ids=" ".join,
)
def test_a_models_graphs_give_what_torch_gives(changes, views, tmp_path):
    assert assert_every_cell_converts(tiny_space(views, *changes, *SHORT), tmp_path)


@pytest.mark.parametrize("target", ["multi-label", "score"])
def test_several_labels_and_numbers_alone_and_in_an_ensemble(target, tmp_path):
    changes = ("grid={model: [ngram-linear, sum-of-words], views: [A]}", "asha.max_epochs=1", "confirm.ensemble=true")
    assert assert_every_cell_converts(space_of(tmp_path, target, *changes), tmp_path)[-1].name == "ensemble"


@pytest.mark.parametrize("corpus", ["sst", "sick"])
def test_the_lectures_tasks(corpus, tmp_path):
    assert assert_every_cell_converts(lecture_space(tmp_path, corpus, "grid.model=[lstm]", *SHORT[:2]), tmp_path)


def test_what_has_no_graph_is_refused_by_name(tmp_path):
    doc2vec = ("embeddings={D: {train: doc2vec, dim: 4, epochs: 1}}", "grid={model: [paragraph-vector]}")
    spaces = {
        "the tree network tree-lstm": lecture_space(tmp_path, "sst", *SHORT[:2]),
        "a task of the kind relation": lecture_space(tmp_path, "semeval", "grid.model=[cnn]", *SHORT[:2]),
        "the parser right-branching": treebank_space(tmp_path, "brackets", "grid.model=[right-branching]"),
        "the view D, of the kind doc2vec": tiny_space(*doc2vec, *SHORT),
    }
    for number, (part, space) in enumerate(spaces.items()):
        run_here(space, tmp_path / str(number))
        result = invoke("export", tmp_path / str(number), tmp_path / "model", "--format", "onnx", code=2)
        assert part in " ".join(result.stderr.split())
        assert not list((tmp_path / "model").glob("*"))
    with pytest.raises(InputError, match="Did you mean 'onnx'"):
        api.export(tmp_path / "0", tmp_path / "model", format="onx")


@pytest.fixture(scope="module")
def study(views, tmp_path_factory):
    """The models that `init` chooses, and in `model` their ensemble."""
    folder = tmp_path_factory.mktemp("onnx")
    grid = "grid={model: [ngram-linear, linear-probe, lstm-classify, fine-tune], views: [P, T+P]}"
    with pytest.MonkeyPatch.context() as patch:
        # Every cell gets a share, as it seldom would on so little data.
        patch.setattr("compalign_ray.search.ensemble.greedy_weights", equal_weights)
        run_here(tiny_space(views, grid, *SHORT, "confirm.ensemble=true"), folder / "out")
    invoke("export", folder / "out", folder / "model", "--cell", "ensemble", "--format", "onnx")
    return folder


def equal_weights(_mixing, evidence):
    return np.full(len(evidence), 1 / len(evidence))


def alone(folder, *arguments, code=0, stdin=b""):
    """Run a folder's predict.py where only its requirements can be imported."""
    packages = [line.partition("==")[0] for line in (folder / "requirements.txt").read_text().splitlines()[1:]]
    command = [sys.executable, "-c", ONLY_REQUIREMENTS, " ".join(packages), folder, *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True)
    assert result.returncode == code and b"Traceback" not in result.stderr, result.stderr.decode()
    return (result.stderr if code else result.stdout).decode()


def test_an_ensemble_holds_each_encoder_once_and_is_calibrated(study):
    description = json.loads((study / "model/model.json").read_text())
    assert len(description["members"]) == 5 and description["temperature"] != 1
    assert description["onnx"]["difference"] < 1e-4
    assert description["onnx"]["dev_rows"] == 20
    encoders = sorted(path.name for path in (study / "model/graphs").glob("*.tokenizer.json"))
    assert encoders == ["encoder-0.tokenizer.json", "network-4-encoder-0.tokenizer.json"]
    assert_same_as_torch(study / "model")


def test_the_script_prints_what_predict_does_with_only_its_requirements(study, tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes("\r\n".join([*TEXTS, "", " ", 'a "b", c']).encode("utf-8-sig"))
    outputs = alone(study / "model", path), invoke("predict", study / "model", path).stdout
    found, expected = (list(csv.reader(io.StringIO(output, newline=""))) for output in outputs)
    assert found[0] == expected[0]
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    numbers = ([float(cell or "nan") for row in rows[1:] for cell in row[2:]] for rows in (found, expected))
    np.testing.assert_allclose(*numbers, atol=1e-4)
    assert alone(study / "model", stdin=b"\n") == ",".join(found[0]) + "\n,,,\n"


def test_the_script_explains_bad_input_and_a_damaged_folder(study, tmp_path):
    folder = shutil.copytree(study / "model", tmp_path / "model")
    assert "stdin, line 2 is not text in UTF-8" in alone(folder, code=2, stdin="a\né".encode("cp1252"))
    assert "Cannot read absent.txt" in alone(folder, "absent.txt", code=2)
    assert "is named like a table" in alone(folder, "texts.csv", code=2)
    (folder / "graphs/encoder-0.onnx").write_bytes(b"")
    assert "graphs/encoder-0.onnx is missing or damaged" in alone(folder, code=2)


def test_int8_is_near_float32_and_a_texts_answer_is_its_own(study, tmp_path):
    result = invoke("export", study / "out", tmp_path, "--cell", "fine-tune P", "--format", "onnx-int8")
    assert "exported in int8, which gives a dev accuracy of" in " ".join(result.stderr.split())
    assert "exported in int8" in (tmp_path / "README.md").read_text()
    model = OnnxModel(tmp_path, threads=1)
    together = model.predict(TEXTS)[1]
    assert 1e-6 < np.abs(together - api.load_model(tmp_path).predict(TEXTS).probabilities).max() < 0.02
    np.testing.assert_allclose(together, [model.predict([text])[1][0] for text in TEXTS], atol=1e-6)
    api.export(study / "out", tmp_path, cell="ngram-linear")
    assert not {"graphs", "predict.py", "runtime"} & {path.name for path in tmp_path.iterdir()}


def test_a_graph_that_differs_on_dev_is_not_exported(tmp_path, monkeypatch):
    run_here(tiny_space("grid.model=[lstm]", *SHORT), tmp_path / "out")
    monkeypatch.setattr(sequences, "_GATES", [0, 1, 2, 3])
    with pytest.raises(CompalignError, match="differ from the model by"):
        api.export(tmp_path / "out", tmp_path / "model", format="onnx")
    assert not list((tmp_path / "model").glob("*"))
