import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.inputs.demo import generate
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.report.runs import stored_predictions
from tests.lecture import needs_parser
from tests.support import calibrated, invoke, read_study, run_here, tiny_space, write_csv

TEST = list(csv.DictReader(io.StringIO(generate("test.csv").read_text())))


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout, newline="")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        *(
            pytest.param([f"grid.model=[{name}]"], marks=[needs_parser] * bool(entry.trees))
            for name, entry in CATALOGUE.items()
            if name not in ("sentence-encoder", "named-probe")
            and not entry.inputs.fine_tunes
            and entry.output == "logits"  # these have tests of their own
        ),
        ["grid.model=[cnn]", "fixed.tune_embeddings=true", "fixed.head_hidden=4"],
        ["grid.model=[lstm-classify]", "fixed.fusion=gcca", "fixed.window=6", "fixed.vote=majority"],
        ["grid.model=[lstm]", "fixed.fusion=kcca", "fixed.kcca_landmarks=16"],
        ["grid.model=[lstm]", "fixed.fusion=dcca", "fixed.dcca_steps=2", "fixed.latent=4"],
        ["grid.model=[bilstm-max]", "embeddings.B={learn: 4}", "embeddings.A={train: fasttext, dim: 4, epochs: 1}"],
        ["grid.model=[lstm-classify]", "task.text2=TEXT", "fixed.pairing=joined"],
        ["grid.model=[ngram-linear]", "task.text2=TEXT"],
        ["grid.model=[linear-probe]", "task.text2=TEXT"],
    ],
    ids=" ".join,
)
def test_every_kind_of_model_repeats_its_stored_test_predictions(changes, tmp_path):
    space = tiny_space(*changes, "samples=1", "asha.max_epochs=1", "task.limit.test=null", "confirm.seeds=2")
    snapshot = run_here(space, tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model", refit=False)
    best = max(snapshot.confirmations(snapshot.plan.cells[0]), key=lambda trial: snapshot.history(trial).standing)
    stored = stored_predictions(read_study(tmp_path / "out"), snapshot, best)
    shutil.rmtree(tmp_path / "out")
    model = api.load_model(tmp_path / "model")
    result = model.predict(*[[row["text"] for row in TEST]] * len(model.columns))
    np.testing.assert_allclose(result.probabilities, calibrated(stored["probabilities"], model), atol=1e-5)
    hits = [label == row["label"] for label, row in zip(result.labels, TEST, strict=True)]
    assert np.mean(hits) == snapshot.history(best).test.score


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study on "good" and "bad", and its model. The vectors also know "splendid" and "dreadful"."""
    folder = tmp_path_factory.mktemp("export")
    examples = [(f"a {word} film {n}", label) for n in range(60) for word, label in (("good", "=yes"), ("bad", "007"))]
    write_csv(folder / "train.csv", [("Body", "Kind"), *examples])
    (folder / "v.txt").write_text("a 0 1\nfilm 0 -1\ngood 1 0\nbad -1 0\nsplendid 0.9 0.1\ndreadful -0.9 0.1\n")
    task = f"task={{format: table, train: {folder}/train.csv, text: Body, label: Kind}}"
    changes = (task, f"embeddings={{V: {{path: {folder}/v.txt}}}}", "grid={model: [sum-of-words]}", "fixed={lr: 0.1}")
    run_here(tiny_space(*changes, "search={}", "asha.max_epochs=5", "confirm.seeds=0"), folder / "out")
    assert "sum-of-words (dev 1.000)" in invoke("export", folder / "out", folder / "model").stdout
    (folder / "v.txt").write_text("good 1 0\n")
    return folder


def test_an_imdb_model_reads_raw_reviews_and_gives_unknown_words_zeros(tmp_path):
    for number in range(40):
        (folder := tmp_path / "imdb" / ("train", "test")[number // 20] / ("pos", "neg")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{number}.txt").write_text(f"{('good', 'bad')[number % 2]}<br />film {number}")
    changes = (
        f"task={{format: imdb, path: {tmp_path}/imdb}}",
        "embeddings={L: {learn: 3}}",
        "grid={model: [sum-of-words]}",
    )
    run_here(tiny_space(*changes, "samples=1", "confirm.seeds=0"), tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model")
    model = api.load_model(tmp_path / "model")
    raw, clean, first, second = model.predict(
        ["good<br />film", "good film", "good unheard", "good unsaid"]
    ).probabilities
    np.testing.assert_allclose(raw, clean)
    np.testing.assert_array_equal(first, second)
    assert model.predict(["unheard<br />"]).labels == [None]


def test_a_lowered_budget_whose_weights_are_gone_is_explained(tmp_path):
    for epochs in (3, 1):
        run_here(
            tiny_space("grid.model=[sum-of-words]", "samples=1", "confirm.seeds=0", f"asha.max_epochs={epochs}"),
            tmp_path,
        )
    assert "best after the present asha.max_epochs" in invoke("export", tmp_path, tmp_path / "model", code=1).stderr


def test_words_that_training_never_saw_are_known(folder):
    assert api.load_model(folder / "model").predict(["Splendid!", "a dreadful film"]).labels == ["=yes", "007"]


def test_a_table_is_read_by_the_studys_column_and_keeps_its_own(folder, tmp_path):
    table = [("prediction", " body"), ("old", "good\nindeed"), (), ("x", ""), ("=SUM(1)", "bad é")]
    path = write_csv(tmp_path / "new.csv", table, delimiter=";", encoding="utf-8-sig")
    output = rows(invoke("predict", folder / "model", path))
    assert list(output[0]) == ["input_prediction", "body", "prediction", "p_007", "p_=yes"]
    assert [list(row.values())[:3] for row in output] == [
        ["old", "good\nindeed", "'=yes"],
        ["x", "", ""],
        ["'=SUM(1)", "bad é", "007"],
    ]
    assert float(output[0]["p_007"]) + float(output[0]["p_=yes"]) == pytest.approx(1, abs=1e-5)
    assert rows(invoke("predict", folder / "model", input=path.read_bytes())) == output


def test_plain_lines_and_json_lines(folder, tmp_path):
    (tmp_path / "lines.txt").write_bytes(b'\xef\xbb\xbfgood, "very\r\n\r\nbad')
    output = rows(invoke("predict", folder / "model", tmp_path / "lines.txt", "--verbatim"))
    assert [(row["Body"], row["prediction"]) for row in output] == [('good, "very', "=yes"), ("", ""), ("bad", "007")]
    assert rows(invoke("predict", folder / "model", "-", input='{"Body": "bad"}\n'))[0]["prediction"] == "007"
    assert [row["prediction"] for row in rows(invoke("predict", folder / "model", input='Body\n""\nbad\n'))] == [
        "",
        "007",
    ]
    assert len(rows(invoke("predict", folder / "model", "--lines", input="body\nbad\n"))) == 2


def test_what_cannot_be_exported_or_predicted_is_explained(folder, tmp_path):
    shutil.copytree(folder / "model", tmp_path / "cut")
    (tmp_path / "cut/weights.safetensors").write_bytes(b"")
    for arguments, message in [
        (["export", folder / "out", tmp_path / "m"], f"other content than is now in view V ({folder}/v.txt)."),
        (["export", folder / "out", tmp_path / "m", "--cell", "sum-of-word"], "Did you mean 'sum-of-words'?"),
        (["export", folder / "out", folder], "not a model"),
        (["predict", folder / "out", "-"], "holds no model.json"),
        (["predict", tmp_path / "cut", "-"], "Export or copy it again"),
        (["predict", folder / "model", tmp_path / "absent.txt"], "Cannot read"),
        (["predict", folder / "model", generate("test.csv")], "has no column 'Body'"),
    ]:
        assert message in invoke(*arguments, code=2).stderr


def test_an_exported_models_fused_space_can_be_inspected(folder):
    answer = json.loads(invoke("inspect", "vectors", folder / "model", "--word", "good", "--json").stdout)
    assert next(iter(answer["neighbours"])) == "splendid"


@pytest.mark.slow
def test_predict_imports_no_ray(folder):
    command = [sys.executable, "-X", "importtime", "-m", "compalign_ray", "predict", folder / "model"]
    result = subprocess.run(command, input="bad\n", capture_output=True, text=True, check=True)
    assert "bad,007," in result.stdout
    assert not {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()} & {"ray", "boto3", "gensim"}


@pytest.mark.slow
def test_the_example_of_a_users_own_model_runs_exports_and_predicts_from_python(tmp_path):
    code = (
        "import sys; from compalign_ray import api; tables = api.run(sys.argv[1], 'out', in_process=True);"
        "api.export('out', 'model');"
        "print(tables.complete, *tables.verdict, api.load_model('model').predict(['not good1', 'good1']).labels)"
    )
    space = Path(__file__).parents[2] / "examples/own-model.yaml"
    output = subprocess.check_output([sys.executable, "-c", code, space], cwd=tmp_path, text=True)
    assert output.startswith("True The recommended cell is cnn:entry, the best on dev")
    assert "cnn:entry is better than sum-of-words" in output
    assert "['negative', 'positive']" in output
