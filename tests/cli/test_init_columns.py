"""Which further columns `init` proposes, and which it leaves out."""

import json
import random

import pytest

from tests.cli.test_init_guesses import here, init, table  # noqa: F401
from tests.corpora.orders import orders
from tests.support import invoke

COUNT = 200
ORDERS = orders(COUNT)
RANDOM = random.Random(0)
PLAIN = {"body": ORDERS["body"], "label": [f"topic {RANDOM.randrange(6)}" for _ in range(COUNT)]}


@pytest.mark.slow
def test_the_subject_and_the_features_are_proposed_and_shown():
    columns = ORDERS | {"team": ["calls" if team == "key accounts" else team for team in ORDERS["team"]]}
    columns["team"][::4] = ["login"] * (COUNT // 4)
    keys, said = init(table(columns), "--label", "team")
    assert (keys["text"], keys["features"]) == (["subject", "body"], ["price", "channel"])
    assert "The text is in 'subject' and 'body', the features in 'price' and 'channel', and the label" in said
    features = json.loads(invoke("inspect", "data", "s.yaml", "--json").stdout)["features"]
    assert [feature["kind"] for feature in features.values()] == ["numbers", "categories"]
    assert sorted(features["channel"]["categories"]) == ["chat", "email", "phone"]
    assert "median" in invoke("inspect", "data", "s.yaml").stdout


@pytest.mark.parametrize(
    ("options", "text", "features"),
    [
        ("--text body --text subject --feature ticket", ["body", "subject"], ["ticket"]),
        ("--text body --no-features", "body", None),
    ],
)
def test_the_columns_that_are_named_are_those_that_are_read(options, text, features):
    keys, _ = init(table(ORDERS), "--label", "team", *options.split())
    assert (keys["text"], keys.get("features")) == (text, features)


def test_a_column_that_the_test_file_lacks_is_not_proposed():
    test = table({name: ORDERS[name] for name in ("body", "channel", "team")}, name="test.csv")
    keys, said = init(table(ORDERS), "--label", "team", "--test", test)
    assert (keys["text"], keys["features"]) == ("body", ["channel"])
    assert "'subject', 'price' (not in every file)" in said


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        (lambda label, _: label.upper(), "it alone removes 100%"),
        (lambda label, _: int(label[-1]) * 100 + RANDOM.random(), "it alone removes"),
        (lambda label, _: "north" if label < "topic 2" else "south", "its value follows from the label"),
        (lambda label, _: RANDOM.random() if label == "topic 1" else "", "the label decides whether it is filled"),
        (lambda label, row: "" if row % 2 else f"q{label[-1]}", "where it is filled"),
        (lambda label, row: f"closed as {label} by agent number {row + 10}", "its words alone give the label"),
    ],
)
def test_a_column_that_gives_the_label_away_is_left_out(cell, reason):
    columns = PLAIN | {"extra": [cell(label, row) for row, label in enumerate(PLAIN["label"])]}
    keys, said = init(table(columns), "--label", "label")
    assert (keys["text"], keys.get("features")) == ("body", None)
    assert f"'extra' is left out, since it gives the label away: {reason}" in said


def test_ids_and_dates_are_no_features_but_amounts_that_never_repeat_are():
    rows = range(COUNT)
    columns = PLAIN | {
        "customer_id": [row % 20 for row in rows],
        "n": [3 * row for row in rows],
        "code": [f"{RANDOM.getrandbits(40):x}" for _ in rows],
        "day": [f"2024-01-{row % 9 + 1:02}" for row in rows],
        "split": ["a", "b"] * (COUNT // 2),
        "cents": RANDOM.sample(range(100_000), COUNT),
    }
    keys, said = init(table(columns), "--label", "label")
    assert keys["features"] == ["cents"]
    assert "'customer_id'" in said.partition("Not read:")[2]
