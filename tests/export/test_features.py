"""A table with a subject, a body, a price and a channel, from `run` to `predict` on the same file, and to ONNX."""

import csv
import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compalign_ray import api
from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.features.fitting import FAINT_WEIGHT
from compalign_ray.errors import InputError
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from tests.corpora.orders import TASK, orders, write_columns
from tests.encoders.tiny import tiny_encoder
from tests.support import invoke, run_here, tiny_space, weigh_ensembles

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_exporter")]
NEW = orders(60, seed=1)


def space_in(folder, *changes, **given):
    files = {"train": orders(), "dev": orders(40, seed=2), "test": orders(40, seed=3)} | given
    named = ", ".join(f"{split}: {write_columns(folder / f'{split}.csv', rows)}" for split, rows in files.items())
    task = f"task={{format: table, {named}, {TASK}}}"
    return tiny_space(task, "embeddings={L: {learn: 8}}", "samples=1", "fixed={batch_size: 16}", *changes)


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    """An ensemble of a linear model and a network, which is refitted and exported to ONNX."""
    folder = tmp_path_factory.mktemp("orders")
    space = space_in(folder, "grid={model: [ngram-linear, sum-of-words], views: [L]}", "confirm.ensemble=true")
    with pytest.MonkeyPatch.context() as patch:
        weigh_ensembles(patch)
        run_here(space, folder / "out")
    api.export(folder / "out", folder / "model", cell="ensemble", format="onnx")
    return folder / "model"


def test_predict_and_its_script_label_the_raw_file_alike(ensemble, tmp_path):
    columns = dict(reversed(NEW.items())) | {"price": ["ask", *NEW["price"][1:]]}
    file = write_columns(tmp_path / "new.csv", columns)
    result = invoke("predict", ensemble, file)
    script = subprocess.run([sys.executable, ensemble / "predict.py", file], capture_output=True, text=True, check=True)
    labels = [[row["prediction"] for row in csv.DictReader(io.StringIO(run.stdout))] for run in (result, script)]
    assert labels[0] == labels[1]
    assert all(labels[0])
    assert np.mean(np.array(labels[0]) == NEW["team"]) > 0.9
    for run in (result, script):
        assert "'price' has no number in 1 of the rows, such as 'ask' on line 2" in " ".join(run.stderr.split())


def test_a_missing_column_is_named(ensemble, tmp_path):
    lacking = {name: cells for name, cells in NEW.items() if name != "price"}
    assert "no column 'price'" in invoke("predict", ensemble, write_columns(tmp_path / "a.csv", lacking), code=2).stderr
    said = invoke("predict", ensemble, input="my refund\n", code=2).stderr
    assert "reads the columns subject, body, price, channel" in " ".join(said.split())
    model = api.load_model(ensemble)
    with pytest.raises(InputError, match="no column 'price'"):
        model.predict(lacking)
    with pytest.raises(InputError, match="reads the columns"):
        model.predict(["my refund"])


def test_rows_are_given_as_a_frame_or_as_dicts(ensemble):
    model = api.load_model(ensemble)
    rows = [
        {"subject": "locked", "body": "my password", "price": 20, "channel": "chat"},
        {"body": "my password", "price": 5000.5},
        {"body": "qqq", "price": 20, "channel": "PHONE"},
        {"body": "qqq"},
        {"subject": None},
    ]
    result = model.predict(rows)
    assert result.labels == ["login", "key accounts", "calls", None, None]
    assert result.unknown.tolist() == [False, False, False, True, False]
    np.testing.assert_array_equal(model.predict(pd.DataFrame(rows)).probabilities, result.probabilities)
    probabilities = OnnxModel(ensemble, 1).predict(*([row.get(name) for row in rows] for name in model.columns))[1]
    np.testing.assert_allclose(probabilities, result.probabilities, atol=1e-4)
    assert model.predict([]).labels == []
    assert model.predict([*rows, {"Body": "my password", "PRICE": 5000.5}]).labels[-1] == "key accounts"


def test_a_feature_that_says_nothing_gives_an_empty_row_no_prediction(ensemble):
    model = api.load_model(ensemble)
    price, channel = model.coder.columns
    model.coder = FeatureCoder([price, replace(channel, weight=FAINT_WEIGHT)])
    rows = [{"subject": "", "body": "", "price": price, "channel": "chat"} for price in (None, 5000)]
    assert model.predict(rows).labels == [None, "key accounts"]


def test_fit_reads_the_columns_of_a_frame_that_it_is_given():
    changes = ["grid={model: [ngram-linear]}", "overrides=[]", "fixed={}", "confirm={seeds: 1}"]
    columns = {"text": ["subject", "body"], "features": ["price", "channel"], "label": "team"}
    fitted = api.fit(pd.DataFrame(orders()), **columns, encoder=False, in_process=True, changes=changes)
    assert np.mean(np.array(fitted.predict(pd.DataFrame(NEW)).labels) == NEW["team"]) > 0.9


def test_pairs_keep_their_features_in_onnx(tmp_path):
    changes = ("grid={model: [sum-of-words], views: [L]}", "task.text2=ticket", "asha.max_epochs=1")
    run_here(space_in(tmp_path, *changes), tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model", format="onnx", refit=False)
    model = api.load_model(tmp_path / "model")
    assert model.columns == ["subject", "body", "ticket", "price", "channel"]
    probabilities = OnnxModel(tmp_path / "model", 1).predict(*map(NEW.get, model.columns))[1]
    np.testing.assert_allclose(probabilities, model.predict(NEW).probabilities, atol=1e-4)


def test_every_model_over_an_encoder_learns_what_only_the_features_say(tmp_path):
    files = {"train": orders(160), "dev": orders(60, seed=2), "test": orders(20, seed=3)}
    for columns in files.values():
        columns["team"] = ["key accounts" if team == "key accounts" else "others" for team in columns["team"]]
    models = "linear-probe, named-probe, sentence-encoder, fine-tune, quick-tune, contrastive-tune"
    views = f"embeddings={{E: {{encoder: {tiny_encoder(tmp_path / 'encoder')}}}}}"
    changes = (views, f"grid={{model: [{models}], views: [E]}}", "confirm.seeds=0")
    snapshot = run_here(space_in(tmp_path, *changes, **files), tmp_path / "out")
    scores = {trial.cell: snapshot.history(trial).epochs[-1].dev_score for trial in snapshot.trials()}
    assert len(scores) == 6
    assert min(scores.values()) > 0.9, scores


def test_an_id_follows_the_features_of_train_and_dev_alone(tmp_path):
    def ids(*changes, **columns):
        space = space_in(tmp_path, "grid={model: [ngram-linear]}", *changes, train=orders() | columns)
        return [trial.id for cell in make_plan(space, prepare(space, SILENT)).cells for trial in cell.trials]

    other = write_columns(tmp_path / "other.csv", orders(40, seed=3) | {"price": ["1e9"] * 40})
    assert ids() == ids(f"task.test={other}")
    assert ids() != ids(channel=orders(seed=4)["channel"])
