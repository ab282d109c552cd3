"""Workers that die or freeze in the middle of a write. Each study has to end as an unbroken one does."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

from tests.search.test_faults import assert_unbroken
from tests.search.test_nodes import Nodes
from tests.support import committed, finished, run_arguments, started

pytestmark = [pytest.mark.slow, pytest.mark.rehearsal]
ONE_TRIAL = ("grid.model=['cued_writes:entry']", "samples=1", "asha={max_epochs: 8, grace_epochs: 2}")
QUICK_TO_GIVE_UP = {"RAY_health_check_timeout_ms": "3000", "RAY_health_check_period_ms": "500"}


@pytest.fixture
def cues(brake_file, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    (folder := Path(f"{brake_file}-cues")).mkdir()
    yield folder
    shutil.rmtree(folder)


def test_workers_killed_in_a_checkpoint_in_a_record_and_before_a_report(cues, tmp_path, unbroken_numbers, ray_cpus):
    ray_cpus(1)
    for part in ("checkpoint-2-", "epoch-4.json", "tfevents.000006"):
        (cues / f"SIGKILL {part}").touch()
    finished(run_arguments(tmp_path / "out", *ONE_TRIAL), tmp_path)
    assert len(list(cues.glob("used by *"))) == 3
    assert_unbroken(tmp_path / "out", unbroken_numbers(*ONE_TRIAL))
    assert len(list(tmp_path.glob("out/tensorboard/search/*/*/events.*"))) == 8
    assert all(len(list(trial.glob("checkpoint-*"))) <= 2 for trial in tmp_path.glob("out/trials/*"))


def test_a_worker_that_was_given_up_wakes_and_overwrites_nothing(cues, tmp_path, unbroken_numbers, monkeypatch):
    """Its node freezes until Ray has declared it dead. Its successor is held in a later write while it wakes."""
    out, nodes = tmp_path / "out", Nodes(tmp_path)
    for name, value in (nodes.settings | QUICK_TO_GIVE_UP).items():
        monkeypatch.setenv(name, value)

    def frozen_at(part):
        (cues / f"SIGSTOP {part}").touch()
        (used,) = command.until(lambda: list(cues.glob("used by *")))
        used.unlink()
        worker = psutil.Process(int(used.name.split()[-1]))
        command.until(lambda: worker.status() == psutil.STATUS_STOPPED)
        return worker

    nodes.start(os.environ["AWS_ENDPOINT_URL"])
    try:
        nodes.resize(0, 2)
        with started(run_arguments(out, *ONE_TRIAL, address=nodes.address), tmp_path) as command:
            stale = frozen_at("epoch-3.json")
            (draft,) = out.glob("trials/*/.draft-*")
            stale.parent().suspend()
            successor = frozen_at("epoch-6.json")
            before = committed(out)
            stale.resume()
            command.until(lambda: not draft.exists())
            successor.resume()
            assert command.finish() == 0, command.stderr
    finally:
        nodes.stop()
    assert len(before) == 5
    assert_unbroken(out, unbroken_numbers(*ONE_TRIAL), before)
