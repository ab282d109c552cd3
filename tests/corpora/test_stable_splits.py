"""Appending rows moves no old row to another split."""

import random
from collections import Counter

import pytest

from compalign_ray.errors import InputError
from tests.corpora.tickets import load
from tests.support import write_csv

HEADER = ("text", "label", "customer", "day")


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


def splits_of(corpus):
    return {text: name for name, rows in corpus.splits.items() for text in rows["text"].to_pylist()}


def among(splits, name):
    return {text for text, split in splits.items() if split == name}


def month(rng, number, size, classes, target="label"):
    """Return rows of uneven classes, of which a tenth repeat a text."""
    rows = []
    for n in range(size):
        names = rng.choices(classes, range(1, len(classes) + 1), k=2)
        label = {"label": names[0], "multi-label": "|".join(names), "score": rng.random() * number}[target]
        rows.append(
            (f"text {number} {n}", label, f"customer {rng.randrange(80 * number)}", f"2024-0{number}-{n % 28 + 1:02}")
        )
    return rows + rng.sample(rows, size // 10)


KEYS = [
    {},
    {"folds": 5, "fold": 2},
    {"group": "customer"},
    {"target": "multi-label", "label_separator": "|"},
    {"target": "score"},
]


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("seed", seeds(5))
def test_no_old_row_moves_when_a_file_with_a_new_class_is_added(seed, keys, tmp_path):
    rng = random.Random(seed)
    target = keys.get("target", "label")
    old, new = month(rng, 1, 200, "abcde", target), month(rng, 2, rng.randrange(40, 200), "abcdef", target)
    files = [str(write_csv(tmp_path / f"{n}.csv", [HEADER, *rows])) for n, rows in enumerate([old, new])]
    before = splits_of(load(files[0], split_seed=seed, **keys))
    after = splits_of(load(files, split_seed=seed, **keys))
    assert {text: after[text] for text in before} == before
    assert set(before.values()) == {"train", "dev", "test"}
    if "folds" not in keys:
        shuffled = write_csv(tmp_path / "shuffled.csv", [HEADER, *rng.sample(old + new, len(old + new))])
        assert among(splits_of(load(shuffled, split_seed=seed, **keys)), "test") == among(after, "test")


@pytest.mark.parametrize("seed", seeds(3))
def test_a_row_that_joins_two_groups_brings_no_trained_row_into_test(seed, tmp_path):
    rng = random.Random(seed)
    old = month(rng, 1, 300, "abc")
    links = [(text, label, rng.choice(old)[2], day) for text, label, _, day in rng.sample(old, 8)]
    before, after = (
        load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), group="customer", split_seed=seed)
        for rows in (old, old + links)
    )
    assert among(splits_of(after), "test") <= among(splits_of(before), "test")
    assert after.overlap() == {"dev": 0, "test": 0}


def test_the_test_split_is_the_same_in_every_process_and_release(tmp_path):
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER[:2], *((f"text {n}", "ab"[n % 2]) for n in range(60))]))
    assert corpus.splits["test"]["line"].to_pylist() == [8, 11, 33, 41, 43]


@pytest.mark.parametrize("has_test_file", [False, True])
def test_ten_rows_a_class_leave_each_class_in_train_in_dev_and_in_every_inner_fold(has_test_file, tmp_path):
    rows = [(f"text {n} of {label}", f"class {label}") for label in range(77) for n in range(10)]
    test = {"test": write_csv(tmp_path / "test.csv", [HEADER[:2], ("new", "class 0")])} if has_test_file else {}
    splits = load(write_csv(tmp_path / "t.csv", [HEADER[:2], *rows]), **test).splits
    train, dev = (Counter(splits[name]["label"].to_pylist()) for name in ("train", "dev"))
    assert list(dev.values()) == [1] * 77
    assert len(train) == 77
    assert min(train.values()) >= (9 if has_test_file else 5)
    assert len(splits["train"].group_by(["label", "inner fold"]).aggregate([])) == 77 * 5


@pytest.mark.parametrize("seed", seeds(10))
def test_a_tiny_table_gets_usable_splits_and_its_trained_rows_are_never_tested(seed, tmp_path):
    rows = [(f"text {n}", "rare" if n % 4 == 0 else "usual") for n in range(60)]
    trained = set()
    for size in (20, 30, 60):
        corpus = load(write_csv(tmp_path / "t.csv", [HEADER[:2], *rows[:size]]), split_seed=seed)
        assert all(len(split) >= 3 and len(split["label"].unique()) == 2 for split in corpus.splits.values())
        tested = among(splits_of(corpus), "test")
        assert not tested & trained
        trained |= splits_of(corpus).keys() - tested


def test_a_group_with_much_of_the_table_stays_in_train(tmp_path):
    rows = [(f"text {n}", "ab"[n % 2], "anonymous" if n < 40 else f"customer {n}") for n in range(100)]
    path = write_csv(tmp_path / "t.csv", [HEADER[:3], *rows])
    assert {splits_of(load(path, group="customer", split_seed=seed))["text 0"] for seed in range(20)} == {"train"}


def test_groups_that_are_all_joined_by_copies_still_fill_a_test_split(tmp_path):
    rows = [(f"text {n // 4}", "ab"[n // 4 % 2], f"customer {n}") for n in range(800)]
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER[:3], *rows]), group="customer")
    assert 30 <= len(corpus.splits["test"]) <= 60


def dated(numbers, label=None):
    return [(f"text {n}", label or "ab"[n % 2], "", 1_700_000_000 + 3600 * n) for n in numbers]


def test_dev_and_test_are_the_latest_rows_in_any_order(tmp_path):
    rows = [*random.Random(0).sample(dated(range(100)), 100)]
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), date="day")
    assert among(splits_of(corpus), "test") == {f"text {n}" for n in range(90, 100)}
    assert among(splits_of(corpus), "dev") == {f"text {n}" for n in range(81, 90)}
    assert corpus.notes == ["By 'day', test has 10 rows from 2023-11-18 on, and dev has 9 rows from 2023-11-18 on."]


def test_a_new_class_a_late_copy_and_a_row_without_a_date_are_trained_on(tmp_path):
    late = [*dated(range(200, 210), "new"), ("TEXT 0", "a", "", 1_800_000_000), ("undated", "a", "", "")]
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER, *dated(range(200)), *late]), date="day")
    splits = splits_of(corpus)
    assert [splits[row[0]] for row in late] == ["train"] * 5 + ["test"] * 5 + ["train"] * 2
    assert "1 rows have no date" in corpus.notes[0]
    assert "5 rows that are as late stay in train" in corpus.notes[2]


@pytest.mark.parametrize("keys", [{}, {"group": "customer"}])
@pytest.mark.parametrize("seed", seeds(5))
def test_later_rows_bring_no_trained_row_into_a_test_split_by_date(seed, keys, tmp_path):
    rng = random.Random(seed)
    old = month(rng, 1, 120, "abcde")
    new = month(rng, 2, rng.choice([3, 10, 100]), "abcdef") + [(*row[:3], "2024-02-28") for row in rng.sample(old, 3)]
    before, after = (
        splits_of(load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), date="day", min_class_size=1, **keys))
        for rows in (old, old + new)
    )
    assert among(after, "test") & before.keys() <= among(before, "test")


def test_dates_that_cannot_split_the_rows_are_refused(tmp_path):
    rows = [(f"text {n}", "ab"[n % 2], "", f"2024-0{1 + n // 50}-01") for n in range(100)]
    with pytest.raises(InputError, match="the dates in 'day' leave no rows for a test split"):
        load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), date="day")
