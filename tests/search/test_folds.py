"""Studies under `task.folds`."""

import json
import shutil
from collections import Counter
from statistics import median_low

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.report import results
from compalign_ray.report.calibration import best_temperature
from compalign_ray.search.folds import folds_to_run, one_fold, settle_folds
from compalign_ray.tasks.mixing import Mixing
from tests.encoders.tiny import tiny_encoder
from tests.search.test_budget import Simulated
from tests.support import committed, invoke, read_study, run_here, tiny_space, weigh_ensembles, write_csv

pytestmark = pytest.mark.slow

ROWS = 120
SPACE = (
    "grid={model: [ngram-linear, sum-of-words], views: [A]}",
    "search={}",
    "samples=1",
    "fixed={lr: 0.03}",
    "asha={max_epochs: 2}",
    "confirm={seeds: 3, ensemble: true}",
)


def task(table, keys="folds: 3"):
    return f"task={{format: table, train: {table}, {keys}}}"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "rows.csv"
    path.write_text("".join(generate("train.csv").read_text().splitlines(keepends=True)[: ROWS + 1]))
    return path


@pytest.fixture(scope="module")
def space(table):
    return tiny_space(task(table, "folds: 3, metric: macro-f1, rules: {splitting: like-copies}"), *SPACE)


@pytest.fixture(scope="module")
def out(space, tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    run_here(space, folder)
    return folder


def corpora(table, count, keys=""):
    spaces = (tiny_space(task(table, f"folds: {count}, fold: {n + 1}, {keys}")) for n in range(count))
    return [load_corpus(fold.space.task, 0, SILENT) for fold in spaces]


@pytest.mark.parametrize("count", [2, 5, 10])
def test_each_row_is_tested_once_in_proportion_and_with_its_group(count, tmp_path):
    rows = [(f"text {n}", "rare" if n % 40 < 8 else "usual", f"author {n // 2}") for n in range(400)]
    table = write_csv(tmp_path / "t.csv", [("text", "label", "author"), *rows, ("lone", "alone", "nobody")])
    tested = []
    for corpus in corpora(table, count, "group: author, min_class_size: 1"):
        splits = {name: rows.to_pydict() for name, rows in corpus.splits.items()}
        assert sum(len(set(split["group"])) for split in splits.values()) == 201
        assert Counter(splits["test"]["label"]) == {"rare": 80 // count, "usual": 320 // count}
        assert len(splits["dev"]["text"]) == 40
        assert "lone" in splits["train"]["text"]
        assert "1 rows are never tested" in corpus.notes[0]
        tested += splits["test"]["text"]
    assert sorted(tested) == sorted(row[0] for row in rows)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("folds: 1", "from 2 to 100"),
        ("folds: true", "from 2 to 100"),
        ("folds: 3, test: 'generated:test.csv'", "Remove them, or task.test"),
        ("folds: 3, fold: 4", "needs task.folds of 4 or more"),
        ("folds: 3, group: label", "too few distinct rows or groups"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(keys, message, table):
    with pytest.raises(InputError, match=message):
        load_corpus(tiny_space(task(table, keys)).space.task, 0, SILENT)


def test_the_report_scores_the_pooled_predictions_of_all_folds(out):
    tables = api.read(out)
    assert tables.complete
    assert set(tables.trials["fold"].to_pylist()) == {1, 2, 3}
    summary = {row["cell"]: row for row in tables.summary.to_pylist()}
    assert (summary["ngram-linear"]["seeds"], summary["sum-of-words A"]["seeds"]) == (1, 3)
    assert summary["sum-of-words A"]["p_adjusted"] is not None
    assert summary["ensemble"]["tied_for_best"] is not None
    rows = pq.read_table(out / "predictions.parquet").to_pydict()
    assert (len(set(rows["text"])), Counter(rows["fold"])) == (ROWS, dict.fromkeys([1, 2, 3], ROWS // 3))
    pooled = f1_score(rows["label"], rows["prediction of ngram-linear"], average="macro")
    assert summary["ngram-linear"]["test_mean"] == pytest.approx(pooled)
    assert "pooled predictions of 3 folds" in (out / "report.html").read_text()
    assert " is complete" in invoke("status", out).stdout


def test_an_export_has_the_pooled_score_and_a_refit_has_every_row(out, tmp_path):
    invoke("export", out, tmp_path / "model", "--cheapest", "--no-refit")
    assert "The study had 3 folds" in (tmp_path / "model/README.md").read_text()
    invoke("export", out, tmp_path / "refitted")
    model = json.loads((tmp_path / "refitted/model.json").read_text())
    assert model["refit"]["examples"] == ROWS
    assert f"cell is {model['cell']}," in api.read(out).verdict[0]
    assert len(api.load_model(tmp_path / "refitted").predict(["good1 word7"]).labels) == 1


@pytest.mark.parametrize("options", [[], ["--no-refit"]])
def test_an_exported_ensemble_has_the_members_of_all_folds_and_the_pooled_score(options, table, monkeypatch, tmp_path):
    weigh_ensembles(monkeypatch, [1.0, 0.0], [0.4, 0.6], [0.1, 0.9])
    snapshot = run_here(tiny_space(task(table), *SPACE, "confirm.seeds=1"), tmp_path / "out")
    assert [fold.cells["ensemble"].trials[0].members["ngram-linear"] for fold in snapshot.folds] == [1, 0.4, 0.1]
    notes = " ".join(snapshot.plan.notes)
    assert "In fold 1 only: The ensemble is ngram-linear alone" in notes
    assert "Over all folds, the ensemble is 0.50 ngram-linear + 0.50 sum-of-words A." in notes
    printed = invoke("export", tmp_path / "out", tmp_path / "model", "--cell", "ensemble", *options).stdout
    model = api.load_model(tmp_path / "model")
    assert [member.params["model"] for member in model.members] == ["ngram-linear", "sum-of-words"]
    assert model.description["weights"] == pytest.approx([0.5, 0.5])
    rows = pq.read_table(tmp_path / "out/predictions.parquet").to_pydict()
    pooled = np.mean(np.array(rows["label"]) == rows["prediction of ensemble"])
    assert model.description["test_score"] == pytest.approx(pooled)
    assert f"test {pooled:.3f}, pooled over 3 folds" in printed


def test_an_exports_settings_epochs_and_temperature_come_from_all_folds(table, tmp_path):
    changes = ("grid={model: [sum-of-words], views: [A]}", "samples=4", "asha={max_epochs: 4, grace_epochs: 4}")
    snapshot = run_here(tiny_space(task(table), *changes, "task.rules.splitting=like-copies"), tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model", refit=False)
    model = api.load_model(tmp_path / "model").description
    (cell,) = snapshot.plan.cells

    def total_dev_score(params):
        return sum(snapshot.history(trial).standing[0] for trial in cell.trials if trial.params == params)

    confirmed = snapshot.confirmations(cell)
    assert len({str(trial.params) for trial in confirmed}) > 1
    assert total_dev_score(model["params"]) == pytest.approx(max(total_dev_score(trial.params) for trial in confirmed))
    runs = [(fold, trial) for fold, trial in zip(read_study(tmp_path / "out").folds, confirmed, strict=True)]
    runs = [(fold, trial) for fold, trial in runs if trial.params == model["params"]]
    assert model["epoch"] == median_low(snapshot.history(trial).best.epoch for _, trial in runs)
    stored = [fold.trial(trial).predictions(snapshot.history(trial).test) for fold, trial in runs]
    dev = (np.concatenate([arrays[name] for arrays in stored]) for name in ("dev/label", "dev/probabilities"))
    assert model["temperature"] == pytest.approx(best_temperature(Mixing(), *dev), rel=1e-3)


def test_an_interrupted_study_reports_the_folds_that_ended_and_resumes_to_the_same(space, out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    shutil.rmtree(copy / "folds/3")
    before = committed(copy / "folds/2")
    assert not run_here(space, copy, steps=2).complete
    assert "cover 2 of the 3 folds" in invoke("report", copy, "--to", "-").stdout
    assert run_here(space, copy).complete
    assert committed(copy / "folds/2") == before
    columns = ["test_mean", "p_adjusted", "tied_for_best"]
    assert api.read(copy).summary.select(columns) == api.read(out).summary.select(columns)


def test_a_fold_that_ends_before_the_first_is_not_pooled_yet(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    shutil.rmtree(copy / "folds/1/trials")
    (copy / "folds/1/index.json").unlink()
    assert len(read_study(copy).snapshot().folds) == 1


def test_folds_share_a_budget_and_the_same_budget_again_runs_nothing(table, monkeypatch, tmp_path):
    monkeypatch.setattr(results, "write_page", lambda *_: None)
    clock = Simulated(monkeypatch, tmp_path)
    changes = (task(table, "folds: 2"), *SPACE, "grid={model: [ngram-linear, sum-of-words, bilstm-max], views: [A]}")

    def seconds_taken(budget):
        start = clock.now
        snapshot = run_here(tiny_space(*changes, f"budget={budget}"), tmp_path, elapsed=lambda: clock.now - start)
        assert snapshot.complete
        assert list(snapshot.plan.left_out) == ["bilstm-max A"]
        return clock.now - start

    with pytest.raises(InputError, match=r"ngram-linear in 2 folds. Give --budget [4-9]\ds"):
        seconds_taken(25)
    assert seconds_taken(400) == 2 * (10 + 3 * 20)  # with one setting, a trial is also a seed
    assert [fold.plan.budget for fold in read_study(tmp_path).snapshot().folds] == [198, 198 + (198 - 70)]
    assert seconds_taken(400) == 0


def test_auto_takes_folds_where_the_budget_allows_and_a_study_keeps_its_choice(table, out):
    def folds(*changes, study=None):
        return folds_to_run(settle_folds(tiny_space(task(table, "folds: auto"), *changes), study))

    assert [folds(), folds("budget=9m"), folds("budget=10m")] == [0, 0, 5]
    assert folds("budget=10m", "task.test=generated:test.csv") == 0
    assert folds(study=read_study(out)) == 3


def test_all_folds_share_one_encoding(table, tmp_path):
    views = f"embeddings={{T: {{tokens: {tiny_encoder(tmp_path)}}}}}"
    space = tiny_space(task(table), views, "grid={model: [cnn], views: [T]}")
    first, second = (prepare(one_fold(space, number), SILENT).variants.values() for number in (1, 2))
    encodings = Encodings(first)
    assert sum(len(parts[0].shard.texts) for parts in encodings.missing) == ROWS
    encodings.complete(JobRunner("cpu").run_all, SILENT)
    assert not Encodings(second).missing
