import os
import shutil
import threading
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[1] / "fixtures/v1"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder holds a finished `study`, its `model`, a `table.csv` and `vectors.txt`."""
    monkeypatch.chdir(tmp_path)
    for name in ("study", "model"):
        shutil.copytree(RELEASED / name, name)
    Path("table.csv").write_text("text,label\n" + "".join(f"good{n} and bad{n},{'ab'[n % 2]}\n" for n in range(30)))
    Path("vectors.txt").write_text("cat 2 0\ndog 1 0.1\ncar 0.5 1\nsky -1 0\n")
    return tmp_path


@pytest.fixture
def pipe(tmp_path):
    """A function that makes a named pipe, into which a thread writes the given bytes."""

    def make(name, data):
        os.mkfifo(tmp_path / name)
        threading.Thread(target=(tmp_path / name).write_bytes, args=[data], daemon=True).start()
        return tmp_path / name

    return make
