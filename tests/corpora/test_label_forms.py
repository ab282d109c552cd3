"""Labels as 0/1 vectors, as a column for each, and as several annotators' answers."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.tables.indicators import marked_places, vector_width
from compalign_ray.errors import InputError
from tests.corpora.tickets import LABELS, TEXTS, TOPICS, load, read, write_json_lines
from tests.support import write_csv

SETS = [[0], [1], [2], [0, 2], []] * 12
VECTORS = [[int(place in places) for place in range(3)] for places in SETS]
SPELLINGS = (
    json.dumps,
    lambda vector: str([float(item) for item in vector]),
    lambda vector: str([bool(item) for item in vector]),
    lambda vector: json.dumps([bool(item) for item in vector]),
    lambda vector: str(np.array(vector, float)),
    lambda vector: str(tuple(vector)),
)


def labels_of(path, cells, **keys):
    rows = read(write_csv(path, [("text", "label"), *zip(TEXTS, cells, strict=False)]), **keys)[0]
    return [label for _, label in rows]


@pytest.mark.parametrize("spell", [*SPELLINGS, lambda vector: ",".join(map(str, vector))])
def test_a_vector_marks_its_labels_by_place(spell, tmp_path):
    found = labels_of(tmp_path / "t.csv", map(spell, VECTORS), target="multi-label")
    assert found == [list(map(str, places)) for places in SETS]


@given(st.integers(3, 12).flatmap(lambda n: st.lists(st.lists(st.booleans(), min_size=n, max_size=n), min_size=1)))
@pytest.mark.slow
def test_any_vectors_give_the_places_of_their_ones(vectors):
    for spell in SPELLINGS:
        cells = [spell(list(map(int, vector))) for vector in vectors]
        width = vector_width(dict.fromkeys(cells, 1))
        found = [list(map(int, json.loads(marked_places(cell, width)))) for cell in cells]
        assert found == [np.flatnonzero(vector).tolist() for vector in vectors]


@pytest.mark.parametrize("width", [2, 3])
def test_one_hot_vectors_are_classes(width, tmp_path):
    cells = map(str, np.eye(width, dtype=int)[np.arange(60) % width])
    assert labels_of(tmp_path / "t.csv", cells) == [str(n % width) for n in range(60)]


def test_lists_of_class_numbers_stay_lists_even_in_a_file_that_has_only_pairs(tmp_path):
    def write(name, labels):
        records = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=False)]
        return write_json_lines(tmp_path / name, records)

    test = write("test.jsonl", [[0, 1], [1, 0]])
    corpus = load(write("t.jsonl", [[0], [1], [0, 1], [0, 2]] * 15), test=test, target="multi-label")
    assert corpus.labels == ["0", "1", "2"]
    assert corpus.splits["test"]["label"].to_pylist() == [["0", "1"], ["0", "1"]]


@pytest.mark.parametrize(("cell", "fault"), [("[1, 0]", "has 2 places"), ("[0.2, 0.8, 0]", "'0' is '0.2'")])
def test_a_faulty_vector_is_refused_by_its_line(cell, fault, tmp_path):
    with pytest.raises(InputError, match=f"line 5: .*{fault}"):
        labels_of(tmp_path / "t.csv", [*VECTORS[:3], cell, *VECTORS[4:]], target="multi-label")


@pytest.mark.parametrize("marks", [("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("no", "Yes"), ("", "x")])
def test_a_column_for_each_label(marks, tmp_path):
    rows = [(text, *(marks[item] for item in vector)) for text, vector in zip(TEXTS, VECTORS, strict=True)]
    found, notes = read(write_csv(tmp_path / "t.csv", [("text", *TOPICS), *rows]), label=list(TOPICS))
    assert ([label for _, label in found], notes) == ([[LABELS[n] for n in places] for places in SETS], [])


def test_a_row_whose_marks_are_missing_is_left_out_and_another_value_is_refused(tmp_path):
    rows = [("text", "a", "b"), ("one", 1, 0), ("two", "", ""), ("three", -1, -1), ("four", 0, 0)]
    found, (note,) = read(write_csv(tmp_path / "t.csv", rows), label=["a", "b"])
    assert found == [("one", ["a"]), ("four", [])]
    assert "2 rows have no label" in note
    with pytest.raises(InputError, match="line 6: the mark for the label 'b' is '2'"):
        read(write_csv(tmp_path / "t.csv", [*rows, ("five", 0, 2)]), label=["a", "b"])


def task(text, *answers, kind="choices", truth=None):
    annotations = [
        {"ground_truth": number == truth, "result": [{"from_name": "label", "type": kind, "value": {kind: answer}}]}
        for number, answer in enumerate(answers)
    ]
    return {"data": {"text": text}, "annotations": annotations}


def test_the_ground_truth_counts_or_else_the_majority(tmp_path):
    tasks = [
        task("agreed", ["a", "b"], ["b", "a"]),
        task("truth", ["a"], ["a"], ["b"], truth=2),
        task("majority", ["a"], ["b"], ["b"]),
        task("plurality", ["a"], ["b"], ["c"], ["c"]),
        task("tie", ["b"], ["a"]),
        task("each label", ["a", "b"], ["a", "c"], ["c", "d"]),
    ]
    path = write_json_lines(tmp_path / "t.jsonl", tasks)
    rows, (note,) = read(path, target="multi-label")
    assert ["".join(labels) for _, labels in rows] == ["ab", "b", "b", "c", "b", "ac"]
    assert "the annotations of 5 tasks disagree" in note
    rows = read(path, target="multi-label", rules={"annotations": "first"})[0]
    assert ["".join(labels) for _, labels in rows] == ["ab", "a", "a", "a", "b", "ab"]
    ratings = write_json_lines(tmp_path / "r.jsonl", [task("x", 1, 5, 4, kind="rating"), task("y", 2, kind="rating")])
    assert read(ratings, target="score")[0] == [("x", "4"), ("y", "2")]


def test_a_choice_in_a_taxonomy_is_named_by_its_path(tmp_path):
    paths = [[["support", label]] for label in LABELS]
    expected = [f"support > {label}" for label in LABELS]
    tasks = [task(text, path, kind="taxonomy") for text, path in zip(TEXTS, paths, strict=True)]
    assert [label for _, label in read(write_json_lines(tmp_path / "t.jsonl", tasks))[0]] == expected
    assert labels_of(tmp_path / "t.csv", (json.dumps([{"taxonomy": path}]) for path in paths)) == expected
