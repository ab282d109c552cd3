"""`export --format onnx`: every graph against torch, and the folder on its own."""

import csv
import io
import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.export.onnx import substitutes
from compalign_ray.export.onnx.runtime.model import OnnxModel
from tests.encoders.tiny import tiny_encoder
from tests.lecture import lecture_space
from tests.releases.pinned import FIXTURES, unpacked
from tests.support import invoke, run_here, tiny_space, weigh_ensembles, write_csv
from tests.training.test_table_targets import space_of
from tests.treebanks import treebank_space

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_exporter")]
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
            raise ModuleNotFoundError(name, name=name)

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
        f"P: {{encoder: {encoder}, layer: [1, 2]}}, "
        f"Q: {{encoder: {encoder}, prefix: 'query: ', max_length: 12, keep_end: 0.5}}, "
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
        api.export(tmp_path / "out", tmp_path / "model", cell=cell.name, format="onnx", refit=False)
        assert_same_as_torch(tmp_path / "model")
    return cells


PAIRS = "task.text2=TEXT"
SMALL_CCA = ("fixed.kcca_landmarks=16", "fixed.dcca_steps=2", "fixed.latent=4")


@pytest.mark.parametrize(
    "changes",
    [
        ["grid={model: [align-embed-shared], views: [A+L]}", "fixed.attention=linear", "fixed.readout=attention"],
        ["grid={model: [align-attention-shared], views: [S+A]}", PAIRS],
        ["grid={model: [lstm, bilstm-max], views: [A]}", "fixed.layers=2", "fixed.tune_embeddings=true"],
        ["grid={model: [sum-of-words], views: [A+L], fusion: [average, dme, kcca, dcca]}", *SMALL_CCA],
        ["grid={model: [cnn], views: [A+T+Q]}", PAIRS, "fixed.pairing=joined", "fixed.head_hidden=4"],
        ["grid={model: [cnn], views: [U+P]}", "fixed.window=6", "fixed.window_step=4", "fixed.vote=majority"],
        ["grid={model: [ngram-linear, bigram-linear, nb-linear, linear-probe], views: [A]}", PAIRS],
        ["grid={model: [sentence-encoder, quick-tune, contrastive-tune], views: [Q]}", PAIRS],
    ],
    ids=" ".join,
)
def test_a_models_graphs_give_what_torch_gives(changes, views, tmp_path):
    assert assert_every_cell_converts(tiny_space(views, *changes, *SHORT), tmp_path)


@pytest.mark.parametrize("target", ["multi-label", "score"])
def test_several_labels_and_numbers_in_an_ensemble(target, tmp_path):
    changes = ("grid={model: [ngram-linear, sum-of-words], views: [A]}", "asha.max_epochs=1", "confirm.ensemble=true")
    run_here(space_of(tmp_path, target, *changes), tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model", cell="ensemble", format="onnx")
    assert_same_as_torch(tmp_path / "model")


@pytest.mark.parametrize("corpus", ["sst", "sick"])
def test_the_lectures_tasks(corpus, tmp_path):
    assert assert_every_cell_converts(lecture_space(tmp_path, corpus, "grid.model=[lstm]", *SHORT[:2]), tmp_path)


@pytest.mark.parametrize("family", ["tfidf", "own"])
def test_a_retired_model_and_a_users_own(family, tmp_path):
    with unpacked(FIXTURES / "v2", tmp_path):
        api.export(f"studies/{family}", "again", format="onnx", refit=False)
        assert_same_as_torch(tmp_path / "again")


ODD_MODELS = """
from torch import nn
from compalign_ray.plugin import own_model

class LooksAtValues(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, vectors, mask):
        return vectors.sum(1) if vectors.sum() > 0 else vectors.mean(1)

class LooksAtLength(LooksAtValues):
    def forward(self, vectors, mask):
        return vectors.sum(1) if mask.shape[1] < 500 else -vectors.sum(1)

values, length = own_model(LooksAtValues), own_model(LooksAtLength)
"""


def test_a_users_model_that_no_graph_repeats_is_refused(tmp_path, monkeypatch):
    (tmp_path / "untraceable.py").write_text(ODD_MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    grid = "grid={model: ['untraceable:values', 'untraceable:length'], views: [A]}"
    run_here(tiny_space(grid, *SHORT), tmp_path / "out")
    for name, cause in {"values": "torch's exporter refuses", "length": "differ from the model by"}.items():
        options = ("--cell", f"untraceable:{name} A", "--format", "onnx")
        result = invoke("export", tmp_path / "out", tmp_path / "model", *options, code=2)
        assert cause in " ".join(result.stderr.split()) and len(result.stderr) < 600
        assert not list((tmp_path / "model").glob("*"))


def test_a_fitted_model_of_pairs_is_saved_as_onnx_and_its_script_reads_lines_with_a_tab(tmp_path):
    rows = [(f"{word} problem {n}", f"ticket {n}", word) for word in ("refund", "password") for n in range(30)]
    table = dict(zip(("a", "b", "team"), zip(*rows, strict=True), strict=True))
    changes = ["grid={model: [ngram-linear]}", "overrides=[]"]
    fitted = api.fit(table, text="a", text2="b", label="team", encoder=False, in_process=True, changes=changes)
    pickle.loads(pickle.dumps(fitted)).save(tmp_path / "model", format="onnx")
    (tmp_path / "pairs.tsv").write_text("my refund\tticket\n\npassword\tticket\n")
    printed = [row[:3] for row in csv.reader(io.StringIO(alone(tmp_path / "model", tmp_path / "pairs.tsv")))]
    assert printed[1:] == [["my refund", "ticket", "refund"], ["", "", ""], ["password", "ticket", "password"]]
    assert "stdin, line 1: this model reads pairs" in alone(tmp_path / "model", stdin=b"my refund\n", code=2)
    with pytest.raises(InputError, match="Did you mean 'onnx'"):
        fitted.save(tmp_path / "model", format="onx")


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
def study(views, tmp_path_factory, quick_exporter):
    """The models that `init` chooses, and in `model` their ensemble."""
    folder = tmp_path_factory.mktemp("onnx")
    grid = "grid={model: [ngram-linear, linear-probe, lstm-classify, fine-tune], views: [P, T+P]}"
    with pytest.MonkeyPatch.context() as patch:
        # Every cell gets a share, as it seldom would on so little data.
        weigh_ensembles(patch)
        run_here(tiny_space(views, grid, *SHORT, "confirm.ensemble=true"), folder / "out")
    invoke("export", folder / "out", folder / "model", "--cell", "ensemble", "--format", "onnx")
    return folder


def alone(folder, *arguments, code=0, stdin=b""):
    """Run a folder's predict.py where only its requirements can be imported."""
    packages = [re.split("[<>=]", line)[0] for line in (folder / "requirements.txt").read_text().splitlines()[1:]]
    command = [sys.executable, "-c", ONLY_REQUIREMENTS, " ".join(packages), folder, *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True)
    assert result.returncode == code and b"Traceback" not in result.stderr, result.stderr.decode()
    return (result.stderr if code else result.stdout).decode()


def test_an_ensemble_holds_each_encoder_once_and_is_calibrated(study):
    description = json.loads((study / "model/model.json").read_text())
    assert len(description["members"]) == 5 and description["temperature"] != 1
    assert description["onnx"]["difference"] < 1e-4
    assert description["onnx"]["dev_rows"] == 20
    assert not any(b".py" in graph.read_bytes() for graph in study.glob("model/graphs/network-[03].onnx"))
    encoders = sorted(path.name for path in (study / "model/graphs").glob("*.tokenizer.json"))
    assert encoders == ["encoder-0.tokenizer.json", "network-4-encoder-0.tokenizer.json"]
    assert_same_as_torch(study / "model")


def assert_prints_as_predict(folder, *arguments):
    """Return the script's rows, which have to be those of the command."""

    def value(cell):
        return float(cell) if re.fullmatch(r"\d\.\d{6}", cell) else cell

    outputs = alone(folder, *arguments), invoke("predict", folder, *arguments).stdout
    found, expected = ([[*map(value, row)] for row in csv.reader(io.StringIO(text, newline=""))] for text in outputs)
    assert found == [pytest.approx(row, abs=1e-4) for row in expected]
    return found


def test_the_script_prints_what_predict_does_with_only_its_requirements(study, tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes("\r\n".join([*TEXTS, "", " ", 'a "b", c']).encode("utf-8-sig"))
    assert assert_prints_as_predict(study / "model", path)[-3] == ["", "", "", ""]
    (column,) = api.load_model(study / "model").columns
    write_csv(tmp_path / "texts.csv", [("A title",), ("id", column), *enumerate([*TEXTS, "", "two\nlines"])])
    header, *rows = assert_prints_as_predict(study / "model", tmp_path / "texts.csv", "--abstain", "1", "--top", "1")
    assert header == ["id", column, "prediction", "top_1", "top_1_p"]
    assert [row[2] for row in rows] == [""] * 8 and rows[0][3]
    labels, probabilities = OnnxModel(study / "model").predict(["", " ", TEXTS[0]])
    assert labels[:2] == [None, None] and np.isnan(probabilities[:2]).all() and labels[2]


def test_the_script_explains_bad_input_and_a_damaged_folder(study, tmp_path):
    folder = shutil.copytree(study / "model", tmp_path / "model")
    assert "stdin, line 2: this is not text in utf-8" in alone(folder, code=2, stdin="a\né".encode("cp1252"))
    assert "Cannot read absent.txt" in alone(folder, "absent.txt", code=2)
    assert "line 2: The text that starts 'a, a, " in alone(folder, code=1, stdin=b"good1\n" + b"a, " * 50_001)
    (tmp_path / "texts.parquet").touch()
    assert "needs the package pyarrow" in alone(folder, tmp_path / "texts.parquet", code=2)
    (folder / "runtime/arrays.py").unlink()
    assert "runtime is missing or damaged" in alone(folder, code=2)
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
    monkeypatch.setattr(substitutes, "_GATES", [0, 1, 2, 3])
    with pytest.raises(InputError, match="differ from the model by"):
        api.export(tmp_path / "out", tmp_path / "model", format="onnx")
    assert not list((tmp_path / "model").glob("*"))
