"""Copies of a text stay in one split, and a stored study keeps the splits that it has."""

import json
import random
import unicodedata

import pytest

from compalign_ray import api
from compalign_ray.corpora.copies import skeleton
from compalign_ray.errors import InputError
from compalign_ray.space.loading import load_space
from tests.corpora.tickets import ROWS, load
from tests.support import committed, read_study, run_here, write_csv

HEADER = ("text", "label")
SPELLINGS = (
    str,
    str.upper,
    lambda text: text.replace(" ", " \u00a0\t"),
    lambda text: unicodedata.normalize("NFD", text) + "!",
    lambda text: text.replace("é", "e\u200b").replace("c", "\uff43"),
)
DRAWN = random.Random(0).choices("ab", k=40)
COPIES = [(spell(f"café number {n}"), label) for n, label in enumerate(DRAWN) for spell in SPELLINGS]


def numbers_in(rows):
    return {int("".join(filter(str.isdigit, text))) for text in rows["text"].to_pylist()}


@pytest.mark.parametrize("keys", [{}, {"folds": 4, "fold": 2}, {"group": "author"}])
def test_copies_that_a_model_reads_alike_stay_in_one_split(keys, tmp_path):
    rows = [(*row, f"author {n}") for n, row in enumerate(COPIES)]
    corpus = load(write_csv(tmp_path / "t.csv", [(*HEADER, "author"), *rows]), **keys)
    assert sorted(n for rows in corpus.splits.values() for n in numbers_in(rows)) == list(range(40))
    assert corpus.notes == []


def test_texts_that_every_model_tells_apart_are_no_copies():
    texts = ["( not a ) and b", "not ( a and b )", ":)", ":(", "1 + 2", "1 = 2", "배송", "배소", "कि", "की"]
    assert len(set(map(skeleton, texts))) == len(texts)


def test_copies_across_given_files_are_counted(tmp_path):
    test = write_csv(tmp_path / "test.csv", [HEADER, *((text.upper(), label) for text, label in ROWS[:7])])
    dev = write_csv(tmp_path / "dev.csv", [HEADER, *((text + " again", label) for text, label in ROWS[:7])])
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER, *ROWS]), dev=dev, test=test)
    assert corpus.overlap() == {"dev": 0, "test": 7}
    assert corpus.notes == ["7 of the 7 test examples also stand in train, which flatters that score."]


def test_one_text_with_two_labels_draws_a_warning(tmp_path):
    extra = [(ROWS[0][0].upper(), "login"), (ROWS[1][0], "login"), ROWS[1], ROWS[2]]
    (note,) = load(write_csv(tmp_path / "t.csv", [HEADER, *ROWS, *extra])).notes
    assert note.startswith("2 texts stand more than once with different labels, in 5 rows")
    assert "has 'billing' (t.csv, line 2) and 'login' (t.csv, line 62)" in note


def test_classes_of_two_rows_give_dev_and_test_some_classes_each(tmp_path):
    rows = [(f"text {n} of class {label}", label) for label in range(1000) for n in range(2)]
    stratified = {"splitting": "like-copies"}
    for rules, tolerance in ((stratified, 0), ({}, 50)):
        splits = load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), rules=rules).splits
        assert [len(splits[name]) for name in ("dev", "test")] == pytest.approx([200, 200], abs=tolerance)
        assert len(splits["train"]["label"].unique()) == 1000
    with pytest.raises(InputError, match="too few distinct rows of each class to make a dev split"):
        load(write_csv(tmp_path / "t.csv", [HEADER, *rows[:20]]), rules=stratified)


@pytest.mark.slow
@pytest.mark.parametrize("folds", [None, 2])
def test_a_study_that_records_no_rules_keeps_its_splits_and_its_decomposed_text(folds, tmp_path):
    table = write_csv(tmp_path / "t.csv", [HEADER, *COPIES])
    task = {"format": "table", "train": str(table), "folds": folds}
    space = {"task": task, "grid": {"model": ["ngram-linear"]}, "confirm": {"seeds": 1}}
    released = {"splitting": "exact-copies", "unicode": "as-given", "annotations": "first", "label_vectors": "as-lists"}
    out = tmp_path / "study"
    run_here(load_space(space | {"task": task | {"rules": released}}), out)
    for path in out.rglob("study.json"):
        description = json.loads(path.read_text())
        del description["space"]["task"]["rules"]
        path.write_text(json.dumps(description | {"format_version": 2}))

    def epochs():
        return [committed(fold.files.location) for fold in read_study(out).folds]

    before = epochs()
    api.export(out, tmp_path / "model")
    for _ in range(2):
        assert any("also stand in train" in note for note in run_here(load_space(space), out).plan.notes)
        assert epochs() == before
    anew = run_here(load_space(space, ["task.rules.splitting=like-copies"]), out)
    assert not any("also stand in train" in note for note in anew.plan.notes)
