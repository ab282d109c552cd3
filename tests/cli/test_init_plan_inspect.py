import json
import re

import numpy as np
import pytest
import torch

from compalign_ray.inputs.demo import generate
from compalign_ray.search.on_ray import executor
from compalign_ray.space.loading import load_space
from compalign_ray.training import cards
from compalign_ray.training.convex import Convex
from compalign_ray.training.trainer import Trainer
from tests.support import invoke, run_here, write_csv

ROWS = [
    (n, f"2026-01-{n % 28 + 1:02d}", f"my parcel number {n} is {'late' if n % 5 else 'broken'} again", "ab"[n % 5 == 0])
    for n in range(60)
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(executor, "ray_session", None)


def test_init_guesses_says_so_and_writes_a_space_that_runs():
    write_csv("my tickets.csv", [("Export",), ("id", "day", "what: #1", "no"), *ROWS], delimiter=";", encoding="utf-16")
    assert "encoding" in invoke("init", "my tickets.csv", code=2).stderr
    options = ("init", "my tickets.csv", "--encoding", "utf-16", "--header-row", 2, "--no-encoder")
    said = invoke(*options).stdout
    assert "The text is in 'what: #1' and the label in 'no': 60 rows, 2 uneven classes" in said
    assert "compalign-search run 'my tickets.yaml'" in said
    assert "exists already" in invoke(*options, code=2).stderr
    snapshot = run_here(load_space("my tickets.yaml", ["confirm={seeds: 0}", "samples=1"]), "out")
    assert (snapshot.complete, snapshot.plan.metric, snapshot.plan.cells[0].name) == (True, "macro-f1", "ngram-linear")


def test_init_takes_vectors_and_a_named_label():
    write_csv("t.csv", [("id", "day", "body", "queue"), *ROWS])
    invoke(
        "init",
        "t.csv",
        "--no-encoder",
        "--label",
        "DAY",
        "--vectors",
        generate("a.vec"),
        "--vectors",
        "glove-840b",
        "--out",
        "s/t.yaml",
    )
    expansion = load_space("s/t.yaml")
    assert (expansion.space.task.label, list(expansion.space.embeddings)) == ("day", ["a", "glove"])
    assert expansion.cells[-1].name == "align-embed-separate"


@pytest.mark.slow
def test_plan_counts_and_estimates():
    answer = json.loads(invoke("plan", "demo", "--json").stdout)
    assert (len(answer["cells"]), answer["trials"], answer["rungs"]) == (15, 45, [1, 2])
    assert 45 + 45 * 4 < answer["expected_epochs"] < 90 * 4
    for name, value in answer["estimate"].items():
        assert value == 0 if name.startswith(("encod", "gpus")) else value > 0, name  # the demo has no encoder
    assert answer["gpu_hours"] is None  # there is no card to time
    assert "20 cells, 20 search trials and 100 to confirm" in invoke("plan", "thesis-imdb", "--quick").stdout


@pytest.mark.slow
def test_plan_times_networks_on_the_card_and_prices_baselines_beside_them(monkeypatch):
    def time_epoch(learner):
        devices[type(learner)] = learner.task.device
        return 1000

    devices, card = {}, torch.device("cpu", 0)  # stands in for a card
    monkeypatch.setattr(cards, "local_device", lambda: card)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    for learner in (Trainer, Convex):
        monkeypatch.setattr(learner, "time_epoch", time_epoch)
    changes = ["grid={model: [ngram-linear, cnn], views: [A]}", "samples=6", "asha.max_epochs=1", "confirm.seeds=0"]
    command = ["plan", "demo", "--cpus", "1", *(word for change in changes for word in ("--set", change))]
    answer = json.loads(invoke(*command, "--json").stdout)
    assert devices == {Trainer: card, Convex: cards.CPU}
    assert answer["stages"]["searching"] == pytest.approx(2 * 1000, rel=0.1)  # six trials on three cards
    assert answer["gpu_hours"] == pytest.approx(6 * 1000 / 3600, rel=0.1)
    assert answer["gpu_cost"] is None
    said = invoke(*command, "--set", "resources={gpu: 0.5, gpu_hour_price: 2}").stdout
    assert "CPUs and 3 GPUs" in said
    hours, cost = re.search(r"GPU-hours of trials and encoding: (\S+)\. At 2 each, they cost (\S+)\. ", said).groups()
    baseline = answer["cells"][0]["core_seconds"] / 3600
    assert float(hours) == pytest.approx(answer["gpu_hours"] + baseline / 2, abs=0.01)
    assert float(cost) == pytest.approx(2 * float(hours), abs=0.02)


def test_inspect_data():
    answer = json.loads(invoke("inspect", "data", "demo", "--json").stdout)
    assert answer["examples"] == {"train": 1200, "dev": 300, "test": 300}
    assert answer["labels"]["positive"] == generate("train.csv").read_text().count("positive")
    assert all(int(word.lstrip("godba")) % 3 == 0 for word in answer["views"]["A"]["missing"])
    assert "commonest missing" in invoke("inspect", "data", "demo").stdout


def test_inspect_vectors(tmp_path):
    (tmp_path / "v").write_text("cat 2 0\ndog 1 0.1\ncar 0.5 1\nsky -1 0\n")
    pairs = "word1\tword2\tPOS\tSimLex999\ncat\tdog\tN\t9\ncat\tcar\tN\t5\ncat\tsky\tN\t1\ncat\tyak\tN\t7\n"
    (tmp_path / "pairs.txt").write_text(pairs)
    options = ("inspect", "vectors", "v", "--word", "cat", "--similarity", "pairs.txt")
    answer = json.loads(invoke(*options, "--json").stdout)
    assert (answer["words"], answer["dim"], answer["vector"]) == (4, 2, [2, 0])
    assert list(answer["neighbours"]) == ["dog", "car", "sky"]
    assert answer["similarity"]["pairs.txt"] == {"spearman": pytest.approx(1), "pairs": 4, "covered": 3}
    assert np.isclose(answer["neighbours"]["sky"], -1)
    assert "Spearman 1.000" in invoke(*options).stdout
    assert "no vector for 'yak'" in invoke("inspect", "vectors", "v", "--word", "yak", code=2).stderr
