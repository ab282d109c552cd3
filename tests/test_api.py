import gc
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.in_python.spaces import with_stored_tables
from compalign_ray.inputs.demo import generate
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from tests.support import TINY

FRAME = pd.read_csv(generate("train.csv"), nrows=120)
GRID = {"model": ["ngram-linear"]}


def splits(out, train, **task):
    with with_stored_tables({"task": {"train": train, **task}, "grid": GRID}, str(out)) as space:
        corpus = load_corpus(load_space(space).space.task, 0, SILENT)
    return {name: rows.drop_columns(["file", "line"]) for name, rows in corpus.splits.items()}


@pytest.mark.slow
def test_the_example_runs_and_its_saved_model_outlives_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "fit_dataframe.py"))
    assert capsys.readouterr().out.endswith("['login', 'billing', None]\n")
    temporary = Path(names["model"].location)
    expected = names["model"].predict(names["tickets"]).probabilities
    assert "<td>ngram-linear</td>" in names["model"]._repr_html_()
    del names
    gc.collect()
    assert not temporary.exists() and [path.name for path in tmp_path.iterdir()] == ["ticket-model"]
    saved = api.load_model("ticket-model")
    np.testing.assert_array_equal(saved.predict(["my invoice is wrong"]).probabilities[0], expected[0])


def test_a_dict_with_a_table_runs_the_trials_of_its_file_and_stores_no_other_column(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    space = {"task": {"train": FRAME.assign(email="a@example.org")}, "grid": GRID, "seed": np.int64(1)}
    given = api.run(space, tmp_path / "out", in_process=True)
    assert isinstance(space["task"]["train"], pd.DataFrame)
    (stored,) = (tmp_path / "out" / "tables").iterdir()
    assert pq.read_schema(stored).names == ["text", "label"]
    space["task"] = {"format": "table", "train": tmp_path / "t.csv"}
    assert api.run(space, tmp_path / "out", in_process=True).trials == given.trials


def test_every_kind_of_table_gives_the_same_rows(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    expected = splits(tmp_path, tmp_path / "t.csv", format="table")
    categorical = FRAME.astype({"label": "category"}).set_index(FRAME.index[::-1])
    holed = pd.concat([FRAME, pd.DataFrame({"text": [pd.NA, "a"], "label": ["positive", np.nan]})])
    for table in (FRAME, categorical, holed, pa.table(FRAME), FRAME.to_dict("list"), FRAME.rename(columns=str.upper)):
        assert splits(tmp_path, table) == expected


def test_labels_may_be_numbers_or_any_collection(tmp_path):
    def labels(values, **task):
        table = {"text": FRAME["text"], "label": values * (120 // len(values))}
        return splits(tmp_path, table, **task)["train"]["label"].to_pylist()

    assert set(labels([np.int64(1), 2.0, "x"])) == {"1", "2", "x"}
    several = labels([{"b", "a"}, ("a", "b"), np.array(["a", "b"]), ["c"], []], target="multi-label")
    assert set(map(tuple, several)) == {("a", "b"), ("c",), ()}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"train": FRAME, "text": "body"}, "The train table has no column 'body'"),
        ({"train": FRAME, "test": ["a"]}, "task.test is of type list"),
        ({"train": {"text": ["a", "b"], "label": ["x"]}}, "2 in 'text', 1 in 'label'"),
        ({"train": {"text": "a", "label": "x"}}, "the column 'text' is of type str"),
        ({"train": FRAME, "unlabelled": FRAME}, "a value of type DataFrame"),
        ({"train": FRAME, "metric": "speed"}, "task.metric: This task is scored by"),
    ],
)
def test_a_fault_in_a_dict_is_named(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        api.run({"task": task, "grid": GRID}, tmp_path, in_process=True)


def test_what_the_command_would_note_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="The data are generated"):
        api.run("demo", tmp_path, changes=[*TINY, "samples=1", "confirm.seeds=0", "asha.max_epochs=1"], in_process=True)


def test_fit_names_a_missing_column():
    with pytest.raises(InputError, match="has no column 'kind'"):
        api.fit(FRAME, text="text", label="kind", encoder=False, in_process=True)


def test_a_users_text_stays_text_in_a_notebook():
    html = api.StudyTables(True, pa.table({}), pa.table({}), ["<i>"], [{"<u>": "<b>"}])._repr_html_()
    assert "<p>&lt;i&gt;</p>" in html and "<th>&lt;u&gt;</th>" in html and "<td>&lt;b&gt;</td>" in html
