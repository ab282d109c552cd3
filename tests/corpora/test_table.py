import csv
import gzip
import io
import json
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.tables import delimited
from compalign_ray.corpora.tables.files import table_from_stream
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from tests.corpora.tickets import read
from tests.support import write_csv

HEADER = ("text", "label")
ROWS = [("Café, très bien; ok", "NA"), ('two\nlines, "quoted"', "None"), ("=1+1\tx", "007"), ("plain", "7")]


def corpus(path, rows, header=HEADER, **keys):
    return load_corpus(TaskSpec(format="table", train=str(write_csv(path, [header, *rows])), **keys), 0, SILENT)


def write_xlsx(path, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Data{number}")
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([HEADER, *ROWS], {"lineterminator": "\n"}),
        ([HEADER, *ROWS], {"encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}),
        ([(), HEADER, ("", ""), *ROWS[:2], (), HEADER, *ROWS[2:], (" ", "")], {}),
        ([("", " TEXT ", "Label"), *((number, *row) for number, row in enumerate(ROWS))], {}),
        ([HEADER, *((text, f" {label} ", "") for text, label in ROWS)], {}),
    ],
)
def test_a_csv_as_people_save_it_reads_as_a_clean_one(tmp_path, delimiter, rows, options):
    assert read(write_csv(tmp_path / "t.csv", rows, delimiter=delimiter, **options)) == (ROWS, [])


def test_other_formats_read_the_same(tmp_path):
    records = [{"text": text, "label": 7 if label == "7" else label} for text, label in ROWS]
    (tmp_path / "t.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)), "utf-8")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(write_csv(tmp_path / "t.csv", [HEADER, *ROWS]).read_bytes()))
    pq.write_table(pa.table(list(zip(*ROWS, strict=True)), HEADER), tmp_path / "t.parquet")
    write_xlsx(tmp_path / "t.xlsx", [HEADER, *ROWS[:3], (None, None), ("plain", 7.0)])
    for name in ("t.jsonl", "t.csv.gz", "t.parquet", "t.xlsx"):
        assert read(tmp_path / name) == (ROWS, []), name


@pytest.mark.parametrize(
    ("rows", "saved", "message", "fix"),
    [
        ([HEADER, *ROWS], {"encoding": "cp1252"}, "line 2: .*`encoding`", {"encoding": "cp1252"}),
        ([HEADER, *ROWS], {"encoding": "utf-16"}, "line 1: .*`encoding`", {"encoding": "utf-16"}),
        ([*[("Export",)] * 12, HEADER, *ROWS], {"delimiter": ";"}, "header_row: 13", {"header_row": 13}),
        ([("texts", "label"), *ROWS], {}, "Did you mean 'texts'.*task.text", {"text": "texts"}),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_option_that_reads_it(tmp_path, rows, saved, message, fix):
    path = write_csv(tmp_path / "t.csv", rows, **saved)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(path)
    assert read(path, **fix)[0] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,label\na,x\nb, c,y\n", "line 3: the row has 3 cells"),
        ("t.csv", 'text,label\na,x\n"b,y\nc,x\n', "line 3: a quote is not closed"),
        ("t.csv", "text,label,text\na,x,b\n", "2 columns called 'text'"),
        ("t.csv", "text,label\n", "the train split is empty"),
        ("t.csv", "", "no header"),
        ("t.jsonl", '{"text": "a", "label": "x"}\n{"text": "b\n', "line 2: this is not one whole JSON object"),
        ("t.json", '[\n{"text": "a", "label": "x"},]', "line 2, column 29: this is not one whole JSON"),
        ("t.json", '[{"text": "a", "label": "x"}, 7]', "item 2 of the array is not an object"),
        ("t.xlsx", "text,label\n", "not an xlsx workbook"),
        ("t.parquet", "text,label\n", "not a whole Parquet file"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_long_cell_is_read_and_one_over_the_limit_is_not_blamed_on_a_quote(tmp_path, monkeypatch):
    rows = [("a" * 11_000_000, "x")]
    path = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    assert read(path)[0] == rows
    monkeypatch.setattr(delimited, "MAX_CELL", 1_000_000)
    with pytest.raises(InputError, match=r"line 2: a cell has more than 1,000,000 characters\. Shorten it\.$"):
        read(path)


def test_json_lines_with_ever_new_keys_are_refused(tmp_path):
    (tmp_path / "t.jsonl").write_text("".join(f'{{"key {n}": 1}}\n' for n in range(20_000)))
    with pytest.raises(InputError, match=r"line 16385: .* different keys"):
        read(tmp_path / "t.jsonl")


@pytest.mark.parametrize("texts", [['"Jaws" is great', "plain"], ['"I loved it', "plain", 'a screen of 15"']])
def test_tabs_without_quoting_are_never_merged(tmp_path, texts):
    (path := tmp_path / "t.tsv").write_text("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    with pytest.raises(InputError, match=r"line 2: .*`quotes: false`"):
        read(path)
    assert read(path, quotes=False)[0] == [(text, "x") for text in texts]


def test_one_of_several_sheets_has_to_be_named(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", [("notes",)], [("Title",), HEADER, *ROWS])
    with pytest.raises(InputError, match="several sheets: Data0, Data1"):
        read(path)
    assert read(path, sheet="Data1")[0] == read(path, sheet="Data1", header_row=2)[0] == ROWS


CELL = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12).map(str.strip)


@given(st.lists(st.tuples(CELL, CELL), max_size=6), st.sampled_from(",;\t"))
def test_whatever_csv_writes_is_read_back(rows, delimiter):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter).writerows([HEADER, *rows])
    table = table_from_stream(io.BytesIO(text.getvalue().encode()), "t.csv", TableOptions(quotes=True))
    assert [tuple(row) for _, row in table.rows()] == rows


def test_stratified_splits_are_seeded_in_proportion_and_disjoint(tmp_path):
    rows = [(f"text {number}", "a" if number % 4 else "b") for number in range(400)]
    rules = {"splitting": "like-copies"}
    splits = corpus(tmp_path / "t.csv", rows, rules=rules).splits
    assert splits == corpus(tmp_path / "t.csv", rows, rules=rules).splits
    assert Counter(splits["test"]["label"].to_pylist()) == {"a": 30, "b": 10}
    assert Counter(splits["dev"]["label"].to_pylist()) == {"a": 27, "b": 9}
    assert sorted(text for rows in splits.values() for text in rows["text"].to_pylist()) == sorted(t for t, _ in rows)
    limited = corpus(tmp_path / "t.csv", rows, rules=rules, limit={"train": 40}).splits["train"]
    assert Counter(limited["label"].to_pylist()) == {"a": 30, "b": 10}


def test_a_split_seed_draws_the_splits_that_the_same_seed_would(tmp_path):
    path = write_csv(tmp_path / "t.csv", [HEADER, *((f"text {n}", "ab"[n % 2]) for n in range(100))])

    def splits(seed, **keys):
        return load_corpus(TaskSpec(format="table", train=str(path), limit={"train": 40}, **keys), seed, SILENT).splits

    assert splits(1, split_seed=0) == splits(2, split_seed=0) == splits(0) != splits(1)


@pytest.mark.parametrize("groups", [4, 50])
def test_a_group_and_the_copies_of_a_text_stay_together(tmp_path, groups):
    rows = [(f"text {n // 2}", "ab"[n // 2 % 2], f"user {n * groups // 400}") for n in range(400)]
    result = corpus(tmp_path / "t.csv", rows, (*HEADER, "user"), group="user")
    assert sum(len(split["group"].unique()) for split in result.splits.values()) == groups
    assert corpus(tmp_path / "t.csv", [row[:2] for row in rows]).overlap() == {"dev": 0, "test": 0}


def test_what_is_left_out_or_doubtful_is_counted(tmp_path):
    rows = [(f"text {n}", "ab"[n % 2]) for n in range(40)] + [("", "a"), ("no label", ""), ("", "b"), ("x", "rare")]
    test = write_csv(tmp_path / "test.csv", [HEADER, ("x", "rare"), ("y", "a"), ("z", "b")])
    assert corpus(tmp_path / "t.csv", rows, test=str(test)).notes == [
        "t.csv: 2 rows have no text and are left out (the first on line 42).",
        "t.csv: 1 rows have no label and are left out (the first on line 43).",
        "1 of the 3 test examples also stand in train, which flatters that score.",
        "The dev split has no example of 1 of the classes: rare.",
    ]


def test_a_long_list_of_absent_classes_says_how_many_it_leaves_out(tmp_path):
    rows = [(f"text {n}", "abcdefghijkl"[n % 12]) for n in range(120)]
    test = write_csv(tmp_path / "test.csv", [HEADER, ("y", "a"), ("z", "b")])
    notes = corpus(tmp_path / "t.csv", rows, test=str(test)).notes
    assert "The test split has no example of 10 of the classes: c, d, e, f, g, h, i, j and 2 more." in notes


def test_labels_that_cannot_be_learned_are_refused(tmp_path):
    with pytest.raises(InputError, match="every training row has the label 'a'"):
        corpus(tmp_path / "t.csv", [(f"text {n}", "a") for n in range(20)])
    with pytest.raises(InputError, match="too few distinct rows"):
        corpus(tmp_path / "t.csv", [("x", "a"), ("y", "b")])
    dev = write_csv(tmp_path / "dev.csv", [HEADER, ("x", "Spam")])
    with pytest.raises(InputError, match=r"dev\.csv: the dev split has the label 'Spam'.*Did you mean 'spam'"):
        corpus(tmp_path / "t.csv", [(f"text {n}", ("ham", "spam")[n % 2]) for n in range(20)], dev=str(dev))
