"""No class is invented or merged in silence."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from tests.corpora.tickets import LABELS, RECORDS, ROWS, TEXTS, load, read, write_json_lines
from tests.support import run_here, tiny_space, write_csv

NAMES = ["login", "billing", "delivery"]
NUMBERS = [NAMES.index(label) for label in LABELS]
SETS = [[], ["billing"], ["billing", "urgent"], ["login"]] * 15


def table(path, labels):
    return write_csv(path, [("text", "label"), *zip(TEXTS, labels, strict=False)])


def from_hub(path, labels, names=NAMES):
    feature = {"names": names, "_type": "ClassLabel"}
    if isinstance(labels[0], list):
        feature = {"feature": feature, "_type": "Sequence"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pq.write_table(pa.table({"text": TEXTS, "label": labels}, metadata=metadata), path)
    return path


def test_one_number_in_two_spellings_is_ambiguous_only_as_text(tmp_path):
    mixed = [float(number) if row % 2 else number for row, number in enumerate(NUMBERS)]
    path = table(tmp_path / "t.csv", mixed)
    with pytest.raises(InputError, match=r"'0' and '0\.0'.*numeric_labels: true"):
        load(path)
    assert load(path, numeric_labels=True).labels == ["0", "1", "2"]
    assert len(load(path, numeric_labels=False).labels) == 6
    records = [{"text": text, "label": label} for text, label in zip(TEXTS, mixed, strict=True)]
    assert load(write_json_lines(tmp_path / "t.jsonl", records)).labels == ["0", "1", "2"]
    with pytest.raises(InputError, match=r"'0' and '0\.0'"):
        load(table(tmp_path / "train.csv", NUMBERS), test=table(tmp_path / "test.csv", map(float, NUMBERS)))


@pytest.mark.parametrize("pair", [("Spam", "spam"), ("007", "7"), ("file", "\ufb01le"), ("log in", "log_in")])
def test_labels_that_look_alike_stay_apart_and_are_named(tmp_path, pair):
    corpus = load(table(tmp_path / "t.csv", pair * 30))
    assert corpus.labels == list(pair)
    assert f"{pair[0]!r} and {pair[1]!r}" in corpus.notes[-1]


def test_class_names_in_parquet_are_the_labels_in_every_split(tmp_path):
    train = from_hub(tmp_path / "train.parquet", NUMBERS)
    reordered = from_hub(tmp_path / "dev.parquet", [2 - number for number in NUMBERS], NAMES[::-1])
    corpus = load(train, dev=reordered, test=table(tmp_path / "test.csv", NUMBERS))
    assert corpus.labels == NAMES
    assert [rows["label"].to_pylist() for rows in corpus.splits.values()] == [LABELS] * 3
    assert load(tmp_path / "test.csv", test=train).labels == ["0", "1", "2"]
    several = from_hub(tmp_path / "sets.parquet", [[0, number] for number in NUMBERS])
    assert read(several, target="multi-label")[0][0][1] == ["billing", "login"]


def test_class_names_reach_predict_and_change_no_trial(tmp_path):
    def space(path, *changes):
        return tiny_space(f"task={{format: table, train: {path}}}", "grid={model: [ngram-linear]}", *changes)

    named = space(from_hub(tmp_path / "t.parquet", NUMBERS))
    plan = run_here(named, tmp_path / "out").plan
    api.export(tmp_path / "out", tmp_path / "model")
    assert api.load_model(tmp_path / "model").predict(TEXTS[:3]).labels == LABELS[:3]
    assert "delivery" in (tmp_path / "out/report.html").read_text()
    bare = space(table(tmp_path / "t.csv", NUMBERS))
    assert make_plan(bare, prepare(bare, SILENT)).cells == plan.cells
    numbered = space(tmp_path / "t.parquet", "task.rules.class_numbers=as-given")
    as_given = make_plan(numbered, prepare(numbered, SILENT))
    assert (as_given.labels, as_given.cells) == (["0", "1", "2"], plan.cells)


@pytest.mark.parametrize("target", ["label", "score"])
def test_a_split_whose_labels_are_hidden_is_refused(tmp_path, target):
    train = from_hub(tmp_path / "train.parquet", NUMBERS)
    for hidden in (from_hub(tmp_path / "test.parquet", [-1] * 60), table(tmp_path / "test.csv", [-1.0] * 60)):
        with pytest.raises(InputError, match=r"the test split has no labels\. Every one is -1"):
            load(train, test=hidden, target=target)


def test_a_few_hidden_labels_are_no_class_beside_named_ones(tmp_path):
    rows, (note,) = read(from_hub(tmp_path / "t.parquet", [-1, *NUMBERS[1:]]))
    assert rows == ROWS[1:]
    assert "1 rows have no label" in note


def test_a_test_label_that_train_lacks_is_refused_until_it_is_left_out(tmp_path):
    train = table(tmp_path / "train.csv", LABELS)
    test = table(tmp_path / "test.csv", ["other", "other", *LABELS[2:]])
    with pytest.raises(InputError, match=r"""'other', .* in 2 rows.*`leave_out: {"label": \["other"\]}`"""):
        load(train, test=test)
    corpus = load(train, test=test, leave_out={"label": ["other"]})
    assert len(corpus.splits["test"]) == 58
    assert "test.csv: 2 rows are left out, whose 'label' is other." in corpus.notes


def test_a_list_of_one_is_that_label_and_ignored_rows_are_pointed_out(tmp_path):
    records = [
        {"text": text, "accept": [label], "answer": "accept" if n % 10 else "ignore"}
        for n, (text, label) in enumerate(ROWS)
    ]
    path = write_json_lines(tmp_path / "t.jsonl", records)
    rows, (note,) = read(path, label="accept")
    assert rows == ROWS
    assert "6 rows have ignore as their 'answer'" in note
    assert len(read(path, label="accept", leave_out={"answer": "ignore"})[0]) == 54


def test_several_labels_read_the_same_in_every_notation(tmp_path):
    expected = list(zip(TEXTS, SETS, strict=True))
    pq.write_table(pa.table({"text": TEXTS, "label": SETS}), tmp_path / "t.parquet")
    marks = [{name: name in labels for name in ("urgent", "billing", "login")} for labels in SETS]
    (tmp_path / "t.txt").write_text(
        "".join(f"{' '.join(f'__label__{name}' for name in labels)} {text}\n" for text, labels in expected[1:])
    )
    paths = [
        tmp_path / "t.parquet",
        table(tmp_path / "python.csv", SETS),
        write_json_lines(tmp_path / "t.jsonl", [{"text": text, "label": labels[::-1]} for text, labels in expected]),
        write_json_lines(tmp_path / "cats.jsonl", [{"text": t, "label": m} for t, m in zip(TEXTS, marks, strict=True)]),
    ]
    for path in paths:
        assert read(path, target="multi-label") == (expected, []), path
        with pytest.raises(InputError, match=r"line [34]: the row has several labels.*`target: multi-label`"):
            read(path)
    assert read(tmp_path / "t.txt", target="multi-label")[0] == expected[1:]
    for mark in "|;,":
        path = table(tmp_path / "t.csv", [f"{mark} ".join(labels) for labels in SETS])
        assert read(path, target="multi-label", label_separator=mark)[0] == expected
        with pytest.raises(InputError, match=rf'label_separator: "[{mark}]"'):
            load(path, target="multi-label")


def test_spans_are_no_labels_and_intervals_are_no_lists(tmp_path):
    with pytest.raises(InputError, match=r"line 1: .* is a structure"):
        read(write_json_lines(tmp_path / "t.jsonl", [record | {"label": [[0, 5, "X"]]} for record in RECORDS]))
    assert load(table(tmp_path / "t.csv", ["[0, 5]", "[5, 10]"] * 30)).labels == ["[0, 5]", "[5, 10]"]


def test_stratified_splits_keep_rare_labels_and_the_range_of_scores_in_proportion(tmp_path):
    rows = [(f"text {n}", "|".join(["common"] * (n % 3 > 0) + [f"rare {n % 50}"] * (n % 50 < 5))) for n in range(500)]
    rules = {"splitting": "like-copies"}
    path = write_csv(tmp_path / "t.csv", [("text", "label"), *rows])
    test = load(path, target="multi-label", label_separator="|", rules=rules)
    counts = Counter(name for names in test.splits["test"]["label"].to_pylist() for name in names)
    assert [counts[f"rare {n}"] for n in range(5)] == [1] * 5
    rows = [(f"text {n}", n) for n in range(500)]
    test = load(write_csv(tmp_path / "t.csv", [("text", "label"), *rows]), target="score", rules=rules)
    assert Counter(int(score) // 100 for score in test.splits["test"]["label"].to_pylist()) == dict.fromkeys(
        range(5), 10
    )


def test_a_score_is_a_number_with_a_point(tmp_path):
    rows, (note,) = read(table(tmp_path / "t.csv", ["4.5e+00", "NA", "-.5"]), target="score")
    assert [float(score) for _, score in rows] == [4.5, -0.5]
    assert "1 rows have no label" in note
    for odd in ("3,5", "inf", "4 stars"):
        with pytest.raises(InputError, match=f"line 3: '{odd}' is not a number"):
            read(table(tmp_path / "t.csv", ["1", odd]), target="score")


def test_a_test_file_with_one_label_throughout_is_warned_of(tmp_path):
    corpus = load(table(tmp_path / "train.csv", NUMBERS), test=table(tmp_path / "test.csv", [0] * 9), target="score")
    assert corpus.notes[-1].startswith("Every test row has the label '0'")
