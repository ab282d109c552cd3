"""A fault of the machine or of a stored study ends a command with one line."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from compalign_ray.cli import main
from compalign_ray.cli.failures import reported_failures
from compalign_ray.search import estimate
from tests.support import TINY, invoke

pytestmark = pytest.mark.usefixtures("project")


def full_disk():
    if not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    return open("/dev/full", "w")


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "w")


@pytest.mark.parametrize(("output", "cause"), [(full_disk, "No space left"), (closed_pipe, "closed the pipe")])
@pytest.mark.parametrize(
    "command",
    [
        "--version",
        "run --help",
        "init table.csv --no-encoder",
        "plan demo --quick",
        "status study",
        "status study --json",
        "report study --format csv",
        "inspect vectors vectors.txt",
        "predict model table.csv",
    ],
)
@pytest.mark.slow
def test_a_stdout_that_takes_nothing_is_explained(command, output, cause, capsys, monkeypatch):
    with output() as stdout, monkeypatch.context() as patch:  # closing it would fail if anything were left to write
        patch.setattr(sys, "stdout", stdout)
        with pytest.raises(SystemExit) as ending:
            main(command.split())
    (message,) = [line for line in capsys.readouterr().err.splitlines() if "uses no encoder" not in line]
    assert ending.value.code == 1
    assert cause in message


@pytest.mark.parametrize("command", ["status study", "report study", "export study new-model"])
def test_a_missing_description_is_named(command):
    Path("study/study.json").unlink()
    (message,) = invoke(*command.split(), code=1).stderr.splitlines()
    assert "study.json is missing" in message


@pytest.mark.parametrize("length", [0, 100])
def test_cut_test_texts_are_named(length):
    os.truncate("study/test-texts.parquet", length)
    (message,) = invoke("report", "study", code=1).stderr.splitlines()
    assert "test-texts.parquet is cut short" in message


def test_a_report_does_without_deleted_test_texts():
    Path("study/test-texts.parquet").unlink()
    invoke("report", "study")
    assert "Errors" in Path("study/report.html").read_text()


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_a_model_too_large_for_memory_is_named_by_plan(allocate, monkeypatch):
    monkeypatch.setattr(estimate, "_probe", lambda *_: allocate(2**58))  # more than any address space
    options = [word for change in TINY for word in ("--set", change)]
    message = invoke("plan", "demo", *options, code=1).stderr.splitlines()[-1]
    assert "out of memory in a training step of" in message
    assert "--quick" in message


def test_a_warning_is_one_line_without_its_place_in_the_code():
    warning = (UserWarning("The CPU is used."), UserWarning, __file__, 1)
    with reported_failures():
        assert warnings.formatwarning(*warning) == "Warning: The CPU is used.\n"
    assert __file__ in warnings.formatwarning(*warning)
