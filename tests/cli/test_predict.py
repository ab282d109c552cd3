import bz2
import csv
import gzip
import io
import json
import os
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import invoke, write_csv

pytestmark = pytest.mark.usefixtures("project")


def predict(*arguments, **options):
    return rows(invoke("predict", "model", *arguments, **options))


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def test_a_bare_carriage_return_stays_in_its_cell():
    write_csv("new.csv", [("text",), ("good1\r=1+1",), ("\r=2+2",), ("\n=3+3",)])
    assert [row["text"] for row in predict("new.csv")] == ["good1\r=1+1", "'\r=2+2", "'\n=3+3"]


@pytest.mark.parametrize("source", ["file", "stdin", "pipe", "gzipped pipe"])
def test_a_json_key_that_first_stands_late_is_kept(source, pipe):
    records = [{"text": ""}] * 1020 + [{"text": "good1", "late": 7}]
    data = "\n".join(map(json.dumps, records)).encode()
    if source == "file":
        Path("new.jsonl").write_bytes(data)
        output = predict("new.jsonl")
    elif source == "stdin":
        output = predict(input=data)
    elif source == "pipe":
        output = predict(pipe("new", data))
    else:
        output = predict(pipe("new.jsonl.gz", gzip.compress(data)))
    assert output[-1]["late"] == "7"
    assert output[-1]["prediction"]


def test_a_row_over_the_token_limit_costs_no_other_row():
    expected = predict("--lines", input="good1\nbad1\n")
    texts = ["good1", "word " * 1_000_000, "bad1", "good1 " + "a" * 200_000]
    write_csv("new.csv", [("text",), *zip(texts)])
    result = invoke("predict", "model", "new.csv", code=1)
    first, too_long, third, one_word = rows(result)
    assert [first, third] == expected
    assert (too_long["text"], too_long["prediction"]) == (texts[1], "")
    assert one_word["prediction"]
    (message,) = result.stderr.splitlines()
    assert "new.csv, line 3" in message
    assert "Shorten it to 100,000" in message


def packed(suffix):
    buffer = io.BytesIO()
    if suffix == ".parquet":
        pq.write_table(pa.table({"text": ["good1", "bad1"]}), buffer)
    elif suffix == ".csv.zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("new.csv", "text\ngood1\nbad1\n")
    else:
        buffer.write(b"text\ngood1\nbad1\n")
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", ["", ".txt", ".csv", ".parquet", ".csv.zip"])
def test_a_named_pipe_is_read_like_a_file(suffix, pipe):
    assert predict(pipe(f"new{suffix}", packed(suffix))) == predict(input="good1\nbad1\n")


def test_a_process_substitution_is_read_like_a_file():
    reading, writing = os.pipe()
    os.write(writing, b"good1\nbad1\n")
    os.close(writing)
    with open(reading, "rb"):
        assert [row["text"] for row in predict(f"/dev/fd/{reading}")] == ["good1", "bad1"]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("id,text\r1,good1\r", []),
        ("Export\nid,text\n1,good1\n", ["--header-row", 2]),
        ('{ "id": 1, "text": "good1" }\n', []),
        ('[\n  {\n    "id": 1,\n    "text": "good1"\n  }\n]\n', []),
        ("id|text\n1|good1\n", []),
    ],
)
def test_a_table_on_stdin_is_not_taken_for_plain_lines(data, options):
    assert [(row["id"], row["text"]) for row in predict(*options, input=data.encode())] == [("1", "good1")]


def test_a_file_whose_name_starts_with_a_tilde_is_read():
    Path("~draft.txt").write_text("good1\n")
    assert len(predict("~draft.txt")) == 1


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ('Export\n\nid,text\n1,"good1, bad1"\n', "--header-row 3"),
        ("sep=;\nid;text\n1;good1\n", "--header-row 2"),
    ],
)
def test_a_titled_table_on_stdin_is_refused_unless_it_is_called_lines(data, advice):
    assert advice in invoke("predict", "model", input=data, code=2).stderr
    assert [row["text"] for row in predict("--lines", input=data)] == data.splitlines()


def test_plain_lines_may_mention_the_text_column():
    texts = ["[sic] good1", "text", "call, text, or write", "bad1, sadly"]
    assert [row["text"] for row in predict(input="\n".join(texts))] == texts


def test_what_training_reads_gives_the_predictions_of_plain_lines():
    texts = ["good1 and bad2", "bad1 , bad4"]
    Path("new.txt.bz2").write_bytes(bz2.compress("".join(f"__label__x {text}\n" for text in texts).encode()))
    Path("new.json").write_text(json.dumps({"text": dict(enumerate(texts))}))
    Path("tokens.jsonl").write_text("\n".join(json.dumps({"text": text.split()}) for text in texts))
    Path("inbox").mkdir()
    with zipfile.ZipFile("new.zip", "w") as archive:
        for number, text in enumerate(texts):
            archive.writestr(f"class {number}/{number}.txt", text)
            Path(f"inbox/{number}.txt").write_text(text)
    expected = [row["p_positive"] for row in predict(input="\n".join(texts))]
    for name in ("new.txt.bz2", "new.json", "tokens.jsonl", "new.zip", "inbox"):
        assert [row["p_positive"] for row in predict(name)] == expected, name


def test_spilled_cells_are_warned_of_and_a_bare_carriage_return_cuts_no_line():
    Path("new.csv").write_text("text,\ngood1,\nbad1, sadly\n")
    assert "1 rows have cells under no column's name (line 3)" in invoke("predict", "model", "new.csv").stderr
    assert [row["text"] for row in predict(input=b"good1\nbad1\rbad2\n")] == ["good1", "bad1\rbad2"]


@pytest.mark.parametrize("title", ["sep=;\n", "Export\n\n"])
def test_a_title_in_a_tables_file_is_skipped(title):
    Path("titled.csv").write_text(f"{title}id;text\n1;good1\n")
    assert [(row["id"], row["text"]) for row in predict("titled.csv")] == [("1", "good1")]
