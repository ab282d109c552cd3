"""A support desk's messy export goes from `init` to `serve`, and to a compared successor, by commands alone."""

import csv
import io
import json
import random

import pytest

from compalign_ray import api
from tests.inference.serving import client, post, served
from tests.support import invoke, write_csv

HEADER = ["Ticket ID", "Created", "Subject", "Body", "Channel", "Amount", "Queue"]
TOPICS = {
    "card_arrival": ["card", "delivery", "post", "arrive"],
    "refund": ["refund", "charge", "money", "return"],
    "login": ["password", "account", "locked", "code"],
    "fraud": ["stolen", "thief", "scam", "suspicious"],
}
SPELLINGS = {"card_arrival": ["card_arrival"] * 3 + ["Card Arrival"], "refund": ["refund"] * 4 + ["REFUND"]}
FILLERS = "please help me with my the this today again still why when how now soon thanks hello team very".split()  # noqa: SIM905
QUICK = ["grid={model: [ngram-linear]}", "overrides=[]", "samples=1", "confirm={seeds: 1}"]


def tickets(month, queues, count):
    rng = random.Random(month)
    rows = []
    for number in range(count):
        queue = queues[number % len(queues)]
        words = [*rng.sample(TOPICS[queue], 2), *rng.sample(FILLERS, 7)]
        subject, body = (" ".join(rng.sample(words, length)) for length in (4, 9))
        amount = f"{rng.uniform(5, 90) * (3 if queue == 'refund' else 1):.2f}"
        cells = [subject, body, rng.choice(["email", "chat", "phone"]), amount]
        cells = [cell if rng.random() > 0.08 else "" for cell in cells]
        label = rng.choice(SPELLINGS.get(queue, [queue])) if number % 50 else ""
        rows.append([f"T-{month}{number:04}", f"2024-{month}-{1 + number * 28 // count:02}", *cells, label])
    return rows


def train(name, *files):
    invoke("init", *files, "--no-encoder", "--out", f"{name}.yaml")
    changes = [word for change in QUICK for word in ("--set", change)]
    invoke("run", f"{name}.yaml", "--in-process", "--out", f"studies/{name}", *changes)
    invoke("export", f"studies/{name}", name)


@pytest.mark.slow
def test_a_messy_export_is_served_and_its_successor_with_a_new_class_is_compared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("october.csv", [HEADER, *tickets(10, list(TOPICS)[:3], 240)])
    november = tickets(11, list(TOPICS), 480)
    november[1][-1] = "lgoin"  # a stray, which is left out of training and of the comparison
    write_csv("november.csv", [HEADER, *november])
    train("old", "october.csv")
    model = api.load_model("old")
    assert model.labels == ["card_arrival", "login", "refund"]
    assert sorted(model.columns) == ["Amount", "Body", "Channel", "Subject"]

    printed = list(csv.DictReader(io.StringIO(invoke("predict", "old", "november.csv").stdout)))
    with served(model) as url:
        rows = [{name: cell or None for name, cell in zip(HEADER, row, strict=True)} for row in november]
        answers = post(url, json={"rows": rows})
        mixed = post(url, json={"rows": [rows[1], {key.lower(): cell for key, cell in rows[2].items()}]})
        odd = {"subject": "my REFUND", "body": None, "channel": "refund", "amount": "ten"}
        with client() as session:
            explained = session.post(f"{url}/predict", json={"rows": [odd], "explain": True}).json()
    assert mixed[1]["probabilities"] == pytest.approx(answers[2]["probabilities"], abs=1e-5)
    assert explained["predictions"][0]["explanation"][0]["word"] == "REFUND"
    assert explained["notes"] == ["'Amount' has no number in 1 of the rows, such as rows[0]. It is unknown there."]
    assert [answer["prediction"] or "" for answer in answers] == [row["prediction"] for row in printed]
    expected = [float(row["p_refund"]) for row in printed]
    assert [answer["probabilities"]["refund"] for answer in answers] == pytest.approx(expected, abs=1e-5)

    train("new", "october.csv", "november.csv")
    found = json.loads(invoke("evaluate", "old", "new", "november.csv", "--json").stdout)
    old, new = found["scores"]
    labelled = sum(bool(row[-1]) for row in november)
    assert 20 < found["examples"] == labelled - new["seen_rows"] < labelled / 5
    assert (old["unknown_labels"], new["unknown_labels"]) == (["fraud"], [])
    assert {row["class"] for row in found["classes"]} == set(TOPICS)
    everything, shared = found["comparisons"]
    assert everything["resolved"] and everything["difference"] > 0.1
    assert not shared["resolved"] and shared["reference_score"] > 0.9
    assert "new is better than old" in invoke("evaluate", "old", "new", "november.csv").stdout
