"""Every path in a command takes S3 or refuses it, and a file that is written stays what it was."""

import json
import os
import stat
from pathlib import Path

import pytest
import yaml

from compalign_ray.store.location import open_files
from tests.support import invoke

pytestmark = pytest.mark.usefixtures("project")
WRITERS = [["report", "study", "--format", "csv", "--to"], ["init", "table.csv", "--no-encoder", "--out"]]


@pytest.mark.parametrize(
    "address",
    ["s3://key:hu/sh@bucket/a.csv", "s3://bucket/a.csv?X-Amz-Signature=hu/sh", "https://me:hu/sh@host.invalid/a.csv"],
)
@pytest.mark.parametrize(
    "command",
    [
        "init {}",
        "init table.csv --out {}",
        "init table.csv --vectors {}",
        "init table.csv --encoder {}",
        "init table.csv --header-row {}",
        "plan {}",
        "status {}",
        "status study {}",
        "report {}",
        "report study --to {}",
        "report study --format {}",
        "predict {}",
        "predict model {}",
        "inspect data {}",
        "inspect vectors {}",
        "inspect vectors vectors.txt --similarity {}",
        "inspect tree {} good",
        "inspect phrases {} good table.csv",
        "inspect {}",
        "{}",
    ],
)
def test_an_address_with_a_secret_is_refused_without_repeating_it(command, address):
    before = os.listdir()
    assert "hu/sh" not in invoke(*command.format(address).split(), code=2).output
    assert os.listdir() == before


@pytest.mark.slow
def test_inputs_are_read_from_s3_and_a_report_is_written_there(bucket):
    files = open_files(bucket)
    for path in (Path("table.csv"), Path("vectors.txt"), *Path("model").iterdir()):
        files.write(str(path), path.read_bytes())
    files.write("pairs.txt", b"cat\tdog\tN\t9\ncat\tcar\tN\t5\ncat\tsky\tN\t1\n")
    table = f"{bucket}/table.csv"
    vectors = f"{bucket}/vectors.txt"

    invoke("init", table, "--no-encoder", "--vectors", vectors)
    space = yaml.safe_load(Path("table.yaml").read_text())
    assert (space["task"]["train"], space["embeddings"]) == (table, {"vectors": {"path": vectors}})
    assert f"{table} has no column" in invoke("init", table, "--text", "body", "--out", "-", code=2).stderr
    assert invoke("predict", f"{bucket}/model", table).stdout == invoke("predict", "model", "table.csv").stdout
    answer = json.loads(invoke("inspect", "vectors", vectors, "--similarity", f"{bucket}/pairs.txt", "--json").stdout)
    assert answer["similarity"]["pairs.txt"]["covered"] == 3
    assert invoke("inspect", "vectors", f"{bucket}/model").stdout == invoke("inspect", "vectors", "model").stdout
    invoke(*WRITERS[0], f"{bucket}/tables/main.csv")
    assert files.read("tables/main.csv") == invoke("report", "study", "--format", "csv").stdout_bytes
    assert not Path("s3:").exists()


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("place", ["s3://bucket", "s3://bucket/a/", "s3:/bucket/a", "study", "new/", "table.csv/a"])
def test_a_place_that_cannot_be_a_file_is_refused(command, place):
    before = os.listdir()
    lines = invoke(*command, place, code=2).stderr.splitlines()
    assert len([line for line in lines if "uses no encoder" not in line]) == 1
    assert os.listdir() == before


def test_a_space_is_not_written_to_s3_or_made_for_a_pipe():
    assert "a space is a local file" in invoke("init", "table.csv", "--out", "s3://bucket/a.yaml", code=2).stderr
    os.mkfifo("pipe.csv")
    assert "Save the table first" in invoke("init", "pipe.csv", code=2).stderr


@pytest.mark.parametrize("command", WRITERS)
def test_stdout_a_link_and_a_pipe_get_the_same_file_and_stay_what_they_are(command):
    expected = invoke(*command, "-").stdout_bytes
    assert not Path("-").exists()
    assert invoke(*command, "/dev/stdout").stdout_bytes == expected

    Path("table.link").symlink_to("study/target")  # a space is named after its file
    invoke(*command, "table.link")
    assert Path("table.link").is_symlink()
    assert Path("study/target").read_bytes() == expected

    os.mkfifo("table.pipe")
    with open(os.open("table.pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        invoke(*command, "table.pipe")
        assert reader.read() == expected
    assert Path("table.pipe").is_fifo()


def test_a_report_keeps_a_files_mode_and_other_names_and_init_overwrites_nothing():
    Path("old").touch(0o600)
    os.link("old", "other")
    invoke(*WRITERS[0], "old")
    assert stat.S_IMODE(os.stat("old").st_mode) == 0o600
    assert Path("other").read_text().startswith("cell,")
    Path("link").symlink_to("old")
    assert "exists already" in invoke(*WRITERS[1], "link", code=2).stderr


def test_a_page_on_stdout_is_only_the_page():
    invoke("report", "study", "--to", "page.html")
    assert invoke("report", "study", "--to", "-").stdout_bytes == Path("page.html").read_bytes()


@pytest.mark.parametrize(("name", "form"), [("t.md", "markdown"), ("t.TEX", "latex"), ("t.csv", "csv")])
@pytest.mark.slow
def test_a_reports_format_follows_its_suffix_unless_one_is_given(name, form):
    invoke("report", "study", "--to", name)
    assert Path(name).read_bytes() == invoke("report", "study", "--format", form).stdout_bytes
    invoke("report", "study", "--to", name, "--format", "html")
    assert "<html" in Path(name).read_text()
