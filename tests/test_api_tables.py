"""Tables in memory whose names or cells no file could hold."""

import numpy as np
import pandas as pd
import pytest

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.in_python.first_space import first_space
from compalign_ray.in_python.spaces import with_stored_tables
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from tests.corpora.tickets import LABELS, ROWS, TEXTS, TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MARKS = np.eye(3, dtype=int)[np.arange(60) % 3]


def corpus_of(table, out, **given):
    """Return what `api.fit` would train on."""
    with with_stored_tables(first_space({"train": table}, given, False, []), str(out)) as space:
        return load_corpus(load_space(space, ["task.folds=null"]).space.task, 0, SILENT)


def rows_of(corpus):
    return sorted((row["text"], row["label"]) for rows in corpus.splits.values() for row in rows.to_pylist())


@pytest.mark.parametrize("given", [{}, {"text": 0, "label": 1}, {"text": np.int64(0), "label": "1"}])
def test_columns_may_go_by_number(given, tmp_path):
    assert rows_of(corpus_of(pd.DataFrame(ROWS), tmp_path, **given)) == sorted(ROWS)


@pytest.mark.parametrize("given", [{}, {"text": "bo\ud83ddy\x80"}])
def test_a_lone_surrogate_becomes_a_question_mark(given, tmp_path):
    table = {"bo\ud83ddy\x80": [f"{text}\ud83d" for text in TEXTS], "label": [f"\udc80{label}" for label in LABELS]}
    assert rows_of(corpus_of(table, tmp_path, **given)) == sorted((f"{text}?", f"?{label}") for text, label in ROWS)


def test_labels_may_be_a_matrix_of_marks_or_its_columns(tmp_path):
    found = rows_of(corpus_of({"text": TEXTS, "label": MARKS}, tmp_path))
    assert found == sorted((text, str(n % 3)) for n, text in enumerate(TEXTS))
    frame = pd.DataFrame(MARKS.astype(bool), columns=list(TOPICS)).assign(text=TEXTS)
    assert rows_of(corpus_of(frame, tmp_path, label=frame.columns[:3])) == sorted(ROWS)


def test_several_tables_are_traced_merged_and_split_by_date(tmp_path):
    frame = pd.DataFrame(
        {"ticket_id": range(60), "text": TEXTS, "label": LABELS, "day": pd.date_range("2024", periods=60)}
    )
    later = frame[40:].replace({"login": "Login"})
    with pytest.warns(UserWarning, match="'Login' as 'login'"):
        corpus = corpus_of([frame[:40], later], tmp_path, date="day")
    assert rows_of(corpus) == sorted(ROWS)
    test = corpus.splits["test"].to_pydict()
    assert (test["id"], test["line"]) == (list(map(str, range(54, 60))), list(range(15, 21)))
    assert test["file"][0].startswith("train-2-")
