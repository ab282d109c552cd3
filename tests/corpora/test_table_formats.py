"""Each way to save the same tickets gives the same rows, or a message with the cause."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import tarfile
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.readers import text
from compalign_ray.corpora.tables import json_documents
from compalign_ray.corpora.tables.cells import items_of
from compalign_ray.errors import InputError
from compalign_ray.inputs import compression
from tests.corpora.tickets import RECORDS, ROWS, TEXTS, read, write_json_lines
from tests.support import write_csv

FRAME = pd.DataFrame(RECORDS)
SAVED = {
    "labels first.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "labels last.train": "".join(f"{text}\t__label__{label}\n" for text, label in ROWS),
    "pipes.csv": FRAME.to_csv(sep="|", index=False),
    "indented.json": json.dumps(RECORDS, indent=1),
    "array.jsonl": "[" + ",\n".join(map(json.dumps, RECORDS)) + "]\n",
    "wrapped.json": json.dumps({"version": "1.0", "data": RECORDS}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "arrays.json": json.dumps([["text", "label"], *ROWS]),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "tokens.jsonl": "".join(json.dumps({"text": text.split(), "label": label}) + "\n" for text, label in ROWS),
    "tokens.csv": FRAME.assign(text=FRAME["text"].str.split()).to_csv(),
    **{f"{form}.json": FRAME.to_json(orient=form) for form in ("records", "columns", "index", "split", "table")},
    "columns indented.json": FRAME.to_json(indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_format_reads_as_a_clean_csv_however_it_is_saved(tmp_path, name):
    content = SAVED[name]
    copies = {
        name: content.encode(),
        name.upper(): ("\ufeff\n" + content + "\n\n").replace("\n", "\r\n").encode(),
        f"mac {name}": content.replace("\n", "\r").encode(),
        f"{name}.gz": gzip.compress(content.encode()),
        f"{name}.BZ2": bz2.compress(content.encode()),
        f"{name}.xz": lzma.compress(content.encode()),
    }
    for copy, data in copies.items():
        (tmp_path / copy).write_bytes(data)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr(name, content)
        archive.writestr("README.md", "About the data")
    for copy in (*copies, "packed.zip"):
        assert read(tmp_path / copy) == (ROWS, []), copy


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_a_compressed_file_that_is_cut_short_or_misnamed_is_refused(tmp_path, suffix):
    path = tmp_path / f"t.csv{suffix}"
    FRAME.to_csv(path)
    for data in (path.read_bytes()[:-20], b"text,label\nplain text,after all\n"):
        path.write_bytes(data)
        with pytest.raises(InputError, match="cut short, damaged, or not what its name says"):
            read(path)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_without_a_header_goes_by_column_numbers(tmp_path, delimiter):
    rows = [("one, two, three, four", "x"), *ROWS]
    path = write_csv(tmp_path / "t.csv", [(label, text) for text, label in rows], delimiter=delimiter)
    assert read(path, header_row="none", text=2, label=1) == (rows, [])
    with pytest.raises(InputError, match="header_row: none"):
        read(path, text=2, label=1)


def test_a_folder_for_each_class_reads_the_same_packed_or_not(tmp_path):
    folder = tmp_path / "tickets"
    for number, (content, label) in enumerate(ROWS):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{number}.txt").write_bytes(f"\ufeff{content}\r\n".encode())
    (folder / "login/.DS_Store").write_bytes(b"\0\1")
    for path in (folder, *(shutil.make_archive(folder, form, tmp_path, "tickets") for form in ("zip", "gztar"))):
        assert read(tmp_path / path, text="body") == (ROWS, [])
    (folder / "README").write_text("About the data")
    (folder / "login/screen.png").write_bytes(b"\x89PNG")
    rows, (note,) = read(folder)
    assert rows == ROWS
    assert "2 files are not text files in a class's folder" in note
    shutil.copytree(folder, tmp_path / "splits/train")
    shutil.copytree(folder, tmp_path / "splits/test")
    with pytest.raises(InputError, match="name them as train, dev and test"):
        read(tmp_path / "splits")


def test_a_key_that_first_stands_late_is_a_column(tmp_path):
    rows, (note,) = read(write_json_lines(tmp_path / "t.jsonl", [{"text": "no label yet"}] * 1020 + RECORDS))
    assert rows == ROWS
    assert "1,020 rows have no label" in note


def test_label_studios_export_is_read_by_its_choices(tmp_path):
    def task(content, label):
        result = [{"from_name": "queue", "type": "choices", "value": {"choices": [label]}}]
        return {"data": {"text": content}, "annotations": [{"was_cancelled": True, "result": []}, {"result": result}]}

    (tmp_path / "t.json").write_text(json.dumps([task(*row) for row in ROWS]))
    assert read(tmp_path / "t.json", label="queue") == (ROWS, [])


def test_excels_escapes_are_line_breaks(tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("one_x000D_\ntwo_x000d_three", "a"), ("my_x1234_name", "b")]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx")[0] == [("one\ntwo\nthree", "a"), ("my_x1234_name", "b")]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("row", ["cut\rhere,b", "b,cut\rhere", "cut\r,b"])
def test_a_bare_carriage_return_in_unquoted_text_is_named_by_its_row(tmp_path, row, end):
    (tmp_path / "t.csv").write_bytes(end.join(["text,label", "whole,a", row, "last,a"]).encode())
    with pytest.raises(InputError, match=r"t\.csv, line 3: a bare carriage return .* after 'cut'"):
        read(tmp_path / "t.csv")


def test_carriage_returns_that_cut_nothing_are_no_fault(tmp_path):
    (tmp_path / "t.csv").write_bytes(b'text,label\r\r\n"one\rtwo",a\r\r\nthree,b\r')
    assert read(tmp_path / "t.csv") == ([("one\rtwo", "a"), ("three", "b")], [])
    (tmp_path / "t.txt").write_bytes(b"__label__a one\n__label__b two\rthree\n")
    assert read(tmp_path / "t.txt") == ([("one", "a"), ("two\rthree", "b")], [])


@pytest.mark.parametrize("unnamed", [("", ""), ("Unnamed: 2", "Unnamed: 3")])
def test_rows_that_spill_into_unnamed_columns_are_counted(tmp_path, unnamed):
    rows = [(label, content, "the rest" if n % 20 == 5 else "", "") for n, (content, label) in enumerate(ROWS)]
    found, (note,) = read(write_csv(tmp_path / "t.csv", [("label", "text", *unnamed), *rows]))
    assert found == ROWS
    assert "3 rows have cells under no column's name (lines 7, 27, 47)" in note


@given(st.lists(st.text(max_size=5)))
@pytest.mark.slow
def test_a_list_is_read_as_json_or_python_wrote_it(items):
    assert items_of(json.dumps(items)) == items_of(repr(items)) == items
    assert items_of(f"[{' '.join(map(repr, items))}]") == items


def test_text_in_brackets_is_no_list(tmp_path):
    rows = [(content, "[urgent]") for content in ("[deleted]", "[1]", '["a"] and more', "[" * 5000, *TEXTS)]
    assert read(write_csv(tmp_path / "t.csv", [("text", "label"), *rows]))[0] == rows


def bomb(path, data):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("t.csv", data)
    elif path.suffix == ".xlsx":
        bomb(path.with_suffix(".zip"), data).rename(path)
    elif path.suffix == ".tgz":
        with tarfile.open(path, "w:gz") as archive:
            info = tarfile.TarInfo("t.csv")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(dict.fromkeys(("text", "label"), pa.repeat("aa", len(data) // 6))), path)
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[path.suffix].compress(data[: 2**18]) * 32)
    return path


@pytest.mark.parametrize("name", ["t.csv.gz", "t.jsonl.bz2", "t.csv.xz", "t.zip", "t.tgz", "t.xlsx", "t.parquet"])
def test_a_decompression_bomb_is_refused_before_it_is_held(tmp_path, monkeypatch, name):
    monkeypatch.setattr(compression, "FREE_BYTES", 2_000_000)
    path = bomb(tmp_path / name, b"text,label\n" + b"aa,bb\n" * 1_400_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to more than 2 MB and 100 times its size"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_a_json_document_or_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_DOCUMENT", 1000)
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    for indent in (None, 1):
        (tmp_path / "t.json").write_text(json.dumps(RECORDS, indent=indent))
        with pytest.raises(InputError, match=r"more than 1,000 characters, which is the limit.*JSON Lines"):
            read(tmp_path / "t.json")
    assert read(write_json_lines(tmp_path / "t.json", RECORDS))[0] == ROWS
