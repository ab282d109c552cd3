import shutil
import sys
from types import SimpleNamespace

import pytest

from tests.search.own_files import EXAMPLES, forget
from tests.support import numbers, run_here, tiny_space


@pytest.fixture(scope="session")
def unbroken_numbers(tmp_path_factory):
    """The numbers of a run that nothing disturbed, for the tiny space with some changes."""
    return lambda *changes: numbers(run_here(tiny_space(*changes), tmp_path_factory.mktemp("unbroken")))


@pytest.fixture(scope="session", autouse=True)
def brake_file(tmp_path_factory):
    """While this file exists, `odd_models:slow` sleeps at every batch, in whichever process it runs."""
    path = tmp_path_factory.mktemp("brake") / "on"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_BRAKE_FILE", str(path))
        yield path


@pytest.fixture
def brake(brake_file):
    """Keep `odd_models:slow` slow, so that a fault falls in mid-run, until the test calls `brake.release()`."""
    brake_file.touch()
    yield SimpleNamespace(release=brake_file.unlink)
    brake_file.unlink(missing_ok=True)


@pytest.fixture
def ray_cpus(monkeypatch):
    """A function that sets the CPUs of a local Ray. Each gets a worker, whose imports take seconds."""
    return lambda count: monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", f'{{"CPU": {count}}}')


@pytest.fixture
def code_folder(tmp_path, monkeypatch):
    """The current folder, with the files of `examples/`. What a test imports from it is forgotten afterwards."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "code", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    forget()
