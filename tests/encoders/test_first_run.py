"""`init`'s own space with an encoder, from the table to the ensemble's export."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.encoders import files
from compalign_ray.encoders.encoder import Encoder
from compalign_ray.errors import InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.preparation import encoding
from compalign_ray.search.budget import BudgetPlan
from compalign_ray.space import first_encoder
from compalign_ray.space.loading import load_space
from compalign_ray.training import cards
from tests.encoders.tiny import tiny_encoder
from tests.support import Notes, invoke, read_study, run_here, weigh_ensembles, write_csv

pytestmark = pytest.mark.slow
SHORT = ("samples=1", "asha.max_epochs=1", "confirm.seeds=1", "task.limit={train: 64, dev: 20}", "precision=float32")


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(first_encoder, "ENGLISH", str(tiny_encoder(tmp_path / "encoder")))
    splits = ("--dev", generate("dev.csv"), "--test", generate("test.csv"))
    invoke("init", generate("train.csv"), *splits, "--metric", "macro-f1", "--language", "en", "--out", "mine.yaml")
    return lambda *changes: load_space("mine.yaml", [*SHORT, *changes])


def test_the_ensemble_holds_its_encoder_once_and_runs_it_once(space, tmp_path, monkeypatch):
    weigh_ensembles(monkeypatch)
    snapshot = run_here(space(), "out")
    assert (snapshot.plan.name, snapshot.plan.metric, snapshot.complete) == ("mine", "macro-f1", True)
    models = dict.fromkeys(cell.values["model"] for cell in snapshot.plan.cells)
    assert list(models) == ["ngram-linear", "linear-probe", "lstm-classify", "quick-tune", "ensemble", "student"]

    api.export("out", "model", cell="ensemble", refit=False)
    assert [path.parts[-3:-1] for path in (tmp_path / "model").rglob("model.safetensors")] == [("encoders", "0")]
    passes = []
    encode = Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *arguments: passes.append(1) or encode(*arguments))
    texts, labels = zip(*list(csv.reader(generate("test.csv").open()))[1:], strict=True)
    predicted = api.load_model("model").predict(list(texts)).labels
    (trial,) = snapshot.confirmations(snapshot.cells["ensemble"])
    stored = read_study("out").trial(trial).predictions(snapshot.history(trial).test)
    assert np.mean(np.array(snapshot.plan.labels)[stored["prediction"]] == predicted) > 0.99
    assert len(predicted) == len(labels) and len(passes) == 1


def test_cells_are_left_out_when_encoding_does_not_fit(space, monkeypatch):
    monkeypatch.setattr(encoding, "SHARD_BYTES", 777)
    monkeypatch.setattr(BudgetPlan, "encoding_seconds", lambda _: 1e-6)
    notes = Notes()
    changes = ("budget=1h", "sampler=random", "grid.model=[ngram-linear, linear-probe, fine-tune]")
    plan = run_here(space(*changes), "out", reporter=notes).plan
    assert [cell.name for cell in plan.cells] == ["ngram-linear", "fine-tune", "ensemble", "student"]
    assert [name.split()[0] for name in plan.left_out] == ["linear-probe"] * 3
    assert any("Encoding was stopped" in note for note in notes.notes)


@pytest.mark.parametrize(
    ("gigabytes", "language", "name", "samples", "hidden"),
    [
        (24, "en", "all-mpnet-base-v2", 12, 128),
        (24, "de", "paraphrase-multilingual-mpnet-base-v2", 12, 128),
        (4, "en", "all-MiniLM-L6-v2", 4, 64),
    ],
)
def test_init_sizes_the_space_for_a_large_card(gigabytes, language, name, samples, hidden, tmp_path, monkeypatch):
    def locate(source, *_):
        return SimpleNamespace(layout=SimpleNamespace(layers=12))

    monkeypatch.setattr(files, "locate", locate)
    monkeypatch.setattr(cards, "inspect_card", lambda: cards.Card(memory=gigabytes * 10**9))
    invoke("init", generate("train.csv"), "--language", language, "--out", tmp_path / "a.yaml")
    written = load_space(str(tmp_path / "a.yaml"))
    assert {view.encoder_name for view in written.space.embeddings.values()} == {f"sentence-transformers/{name}"}
    trials = {cell.values["model"]: cell.trials for cell in written.cells}
    assert [trial["hidden"] for trial in trials["lstm-classify"]] == [hidden] * samples
    assert list(trials)[-1] == ("fine-tune" if "base" in name else "quick-tune")


@pytest.mark.parametrize(
    ("classes", "rows", "networks"),
    [
        (3, 10, ["contrastive-tune"]),
        (3, 40, ["lstm-classify", "quick-tune"]),
        (25, 40, ["lstm-classify", "fine-tune"]),
    ],
)
def test_init_chooses_how_to_tune_the_encoder_by_the_table(classes, rows, networks, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "locate", lambda *_: SimpleNamespace(layout=SimpleNamespace(layers=6)))
    table = [(f"the text with number {row}", row % classes) for row in range(classes * rows)]
    write_csv(tmp_path / "a.csv", [("text", "label"), *table])
    invoke("init", tmp_path / "a.csv", "--text", "text", "--label", "label", "--out", tmp_path / "a.yaml")
    assert load_space(str(tmp_path / "a.yaml")).models == ["ngram-linear", "linear-probe", *networks]


def test_without_the_hub_init_says_so_and_writes_an_offline_space(tmp_path, monkeypatch):
    def unreachable(*_):
        raise InputError("The hub cannot be reached.")

    monkeypatch.setattr(files, "locate", unreachable)
    said = invoke("init", generate("train.csv"), "--out", tmp_path / "a.yaml").stderr
    assert "cannot be reached" in said and "runs offline" in said
    assert [view.train for view in load_space(tmp_path / "a.yaml").space.embeddings.values()] == ["fasttext"]
    assert "--metric: " in invoke("init", generate("train.csv"), "--metric", "auc", "--out", "-", code=2).stderr
