"""Several training files, dates, the map of spellings, rare classes, and where each row came from."""

from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from compalign_ray import api
from compalign_ray.corpora.tables.dates import DateFault, read_dates
from compalign_ray.errors import InputError
from compalign_ray.space.loading import load_space
from tests.corpora.tickets import ROWS, load, write_json_lines
from tests.support import committed, write_csv

HEADER = ("text", "label")


def records(corpus, *columns):
    return sorted(tuple(row[name] for name in columns) for rows in corpus.splits.values() for row in rows.to_pylist())


def test_files_of_any_format_and_order_of_columns_are_one_table_whose_rows_can_be_traced(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    numbered = [(f"{n:03}", *row) for n, row in enumerate(ROWS)]
    files = [
        write_csv(tmp_path / "a/t.csv", [("Ticket ID", *HEADER), ("x", "two\nlines", "login"), *numbered[:20]]),
        write_csv(tmp_path / "b/t.csv", [("label", "text", "ticket_id"), *(row[::-1] for row in numbered[20:40])]),
        write_json_lines(tmp_path / "c.jsonl", [{"ticket_id": n, "label": b, "text": a} for n, a, b in numbered[40:]]),
    ]
    corpus = load(list(map(str, files)), id="ticket_id")
    places = [(name, n + first) for name, first in (("a/t.csv", 4), ("b/t.csv", 2), ("c.jsonl", 1)) for n in range(20)]
    expected = [(*row, *place) for row, place in zip(numbered, places, strict=True)]
    expected.append(("x", "two\nlines", "login", "a/t.csv", 2))
    assert records(corpus, "id", "text", "label", "file", "line") == expected


def test_messages_name_the_file_the_line_and_the_id(tmp_path):
    header = ("id", *HEADER)
    first = write_csv(tmp_path / "a.csv", [header, *((f"T{n}", *row) for n, row in enumerate(ROWS))])
    second = write_csv(tmp_path / "b.csv", [header, ("T1", ROWS[1][0], "login")])
    repeats, conflicts = load([str(first), str(second)], id="id").notes[:2]
    assert "the row (a.csv, line 3, id 'T1') and the row (b.csv, line 2, id 'T1')" in repeats
    assert "'delivery' (a.csv, line 3, id 'T1') and 'login' (b.csv, line 2, id 'T1')" in conflicts
    write_csv(second, [header, ("T70", "fine", "login"), ("T71", "both", "['a', 'b']")])
    with pytest.raises(InputError, match=r"b\.csv, line 3, id 'T71': the row has several labels"):
        load([str(first), str(second)], id="id")
    write_csv(second, [HEADER, ("fine", "login"), ("odd", "other")])
    with pytest.raises(InputError, match=r"label 'other', .* \(b\.csv, line 3\)"):
        load(first, test=second, id="id")


def test_a_map_merges_spellings_in_every_file_before_anything_else_judges_them(tmp_path):
    rows = [*ROWS, ("x", "Log In"), ("y", "1.0"), ("z", "1"), ("w", "cafe\u0301"), ("v", "Junk")]
    test = write_csv(tmp_path / "test.csv", [HEADER, ("u", "Log In")])
    labels = {"Log In": "login", "1.0": 1, "café": "1", "Junk": "junk"}
    corpus = load(write_csv(tmp_path / "t.csv", [HEADER, *rows]), test=test, labels=labels, leave_out={"label": "junk"})
    assert corpus.labels == ["1", "billing", "delivery", "login"]
    assert corpus.splits["test"]["label"].to_pylist() == ["login"]
    several = write_csv(tmp_path / "m.csv", [HEADER, *ROWS, ("x", "login|Log In|billing")])
    corpus = load(several, target="multi-label", label_separator="|", labels=labels)
    assert ("x", ["billing", "login"]) in records(corpus, "text", "label")


def test_stray_classes_are_left_out_with_a_note(tmp_path):
    path = write_csv(tmp_path / "t.csv", [HEADER, *ROWS, ("x", "one"), ("y", "two"), ("z", "two")])
    corpus = load(path)
    assert (corpus.labels, len(records(corpus, "text"))) == (["billing", "delivery", "login"], 60)
    assert "fewer than 3 training rows are left out: 'two', 'one'. That drops 3 rows" in corpus.notes[0]
    assert "(t.csv, line 62)" in corpus.notes[0]
    assert len(load(path, min_class_size=1).labels) == len(load(path, rules={"rare_classes": "kept"}).labels) == 5
    test = write_csv(tmp_path / "test.csv", [HEADER, ("u", "one"), ("v", "login")])
    assert load(path, test=test).labels == ["billing", "delivery", "login", "one"]
    assert load(path, test=test, min_class_size=2).splits["test"]["text"].to_pylist() == ["v"]
    several = load(path, target="multi-label", min_class_size=2)
    assert ("x", []) in records(several, "text", "label")
    with pytest.raises(InputError, match="fewer than two classes have so many rows"):
        load(path, min_class_size=21)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": []}, "list different files"),
        ({"train": ["generated:train.csv"] * 2}, "list different files"),
        ({"train": ["generated:train.csv", "gone.csv"]}, r"task\.train\[1\]: There is no file"),
        ({"labels": "queue"}, "`label` names a column"),
        ({"labels": {"a": None}}, "use task.leave_out"),
        ({"labels": {"a": "b", "b": "c"}}, "Give each its final class"),
        ({"labels": {"a": "b"}, "target": "score"}, "A score has no classes"),
        ({"date": "day", "folds": 5}, "Remove them, or task.date"),
        ({"date_order": "day-first"}, "It needs task.date"),
    ],
)
def test_keys_that_make_no_sense_are_refused(keys, message):
    task = {"format": "table", "train": "generated:train.csv"} | keys
    with pytest.raises(InputError, match=message):
        load_space({"task": task, "grid": {"model": ["ngram-linear"]}})


DAY = datetime(2024, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["2024-02-01"], 0),
        (["2024/2/1 15:00"], 15),
        (["2024-02-01T15:00:00.000Z"], 15),
        (["2024-02-01 15:00:00 +0100"], 14),
        (["2024-02-01 15:00:00 UTC"], 15),
        (["Thu, 01 Feb 2024 10:00:00 EST"], 15),
        (["Thu Feb 01 2024 15:00:00 GMT+0100 (Central European Time)"], 14),
        (["February 1st, 2024 at 3:00\u202fPM"], 15),
        (["01-Feb-24"], 0),
        (["01.02.2024 15:00"], 15),
        (["1. 2. 2024"], 0),
        (["01/02/2024", "13/02/2024"], 0),
        (["2/1/24 3:00 PM", "2/13/24 9:00 AM"], 15),
        (["20240201"], 0),
        (["45323.625"], 15),
        (["1706745600"], 0),
        (["1706745600000"], 0),
    ],
)
def test_dates_are_read_as_they_were_meant(cells, hours):
    assert read_dates(cells)[0] == DAY + 3600 * hours


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "could be 2024-01-02 or 2024-02-01.* to day-first or month-first"),
        (["24-02-01", "24-02-13"], "could be 2001-02-24 or 2024-02-01.* to day-first or year-first"),
        (["13/02/2024", "02/14/2024"], "another order than '13/02/2024'"),
        (["31/02/2024"], "no day of the calendar"),
        *(([cell], "is not a date") for cell in ("soon", "5 March", "15:00", "12", "1e99", "2024-02-30")),
    ],
)
def test_a_date_in_doubt_is_refused(cells, message):
    with pytest.raises(DateFault, match=message):
        read_dates(cells)


def test_the_order_of_day_and_month_is_asked_for_by_line(tmp_path):
    rows = [(*row, f"{1 + n % 10}/{1 + n // 10}/2024") for n, row in enumerate(ROWS)]
    path = write_csv(tmp_path / "t.csv", [(*HEADER, "day"), *rows])
    with pytest.raises(InputError, match=r"t\.csv, line 3: the date '2/1/2024' could be .* task\.date_order"):
        load(path, date="day")
    tested = (load(path, date="day", date_order=order).splits["test"] for order in ("day-first", "month-first"))
    assert [rows["line"].to_pylist() for rows in tested] == [list(range(56, 62)), list(range(11, 62, 10))]


@pytest.mark.slow
def test_a_study_traces_its_rows_with_the_same_trials_and_exports_after_its_files_have_moved(tmp_path):
    (first := tmp_path / "first").mkdir()
    header = ("ticket", *HEADER)
    numbered = [(f"{n:03}", *row) for n, row in enumerate(ROWS)]
    files = [write_csv(first / f"{n}.csv", [header, *numbered[n * 30 : n * 30 + 30]]) for n in range(2)]
    test = write_csv(first / "test.csv", [header, ("007", "my parcel", "delivery"), ("<b>", "my invoice", "login")])
    task = {"format": "table", "train": files, "test": test}
    space = {"task": task, "grid": {"model": ["ngram-linear"]}, "confirm": {"seeds": 1}}
    api.run(space, first / "study", in_process=True)
    before = committed(first / "study")
    api.run(space | {"task": task | {"id": "ticket"}}, first / "study", in_process=True)
    assert committed(first / "study") == before
    traced = pq.read_table(first / "study/predictions.parquet").select(["file", "line", "id"]).to_pydict()
    assert traced == {"file": ["test.csv"] * 2, "line": [2, 3], "id": ["007", "<b>"]}
    assert "<td>test.csv</td><td>3</td><td>&lt;b&gt;</td>" in (first / "study/report.html").read_text()

    moved = first.rename(tmp_path / "moved")
    (moved / "1.csv").rename(tmp_path / "other.csv")
    with pytest.warns(UserWarning, match=r"0\.csv"), pytest.raises(InputError, match=r"task\.train=\[PATH, PATH\]"):
        api.export(moved / "study", tmp_path / "model")
    with pytest.warns(UserWarning, match=r"test\.csv"):
        api.export(moved / "study", tmp_path / "model", changes=[f"task.train=[{moved}/0.csv, {tmp_path}/other.csv]"])
    assert not any(bytes(tmp_path) in path.read_bytes() for path in (tmp_path / "model").iterdir() if path.is_file())
