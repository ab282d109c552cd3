"""Real deaths of drivers, workers, Ray and S3. Each study has to end as an unbroken one does."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import (
    SECRET_KEY,
    committed,
    finished,
    invoke,
    numbers,
    read_study,
    run_arguments,
    run_here,
    started,
    tiny_space,
    wait_for,
)

pytestmark = pytest.mark.slow
SLOW = ("grid.model=['odd_models:slow']", "samples=3", "asha={max_epochs: 6, grace_epochs: 6}")


@pytest.fixture(autouse=True)
def one_worker_beside_the_odd_models(monkeypatch, ray_cpus):
    ray_cpus(1)
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "3")


def more_epochs(command, out, count=2):
    """Wait until the run has committed `count` further epochs."""
    files = read_study(out).files

    def epochs():
        return sum(Path(key).match("epoch-*.json") for key in files.walk("trials"))

    target = epochs() + count
    command.until(lambda: epochs() >= target)


def assert_unbroken(out, expected, *earlier):
    assert numbers(read_study(out).snapshot()) == expected
    assert all(records.items() <= committed(out).items() for records in earlier)


def test_signals_a_second_driver_a_killed_driver_and_a_killed_worker(tmp_path, unbroken_numbers, brake):
    out, seen = tmp_path / "out", []
    arguments = run_arguments(out, *SLOW, "samples=6", "resources.pack=3")
    for stop in (lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)):
        with started(arguments, tmp_path) as command:
            more_epochs(command, out)
            stop(command.process.pid)
            assert command.finish(15) == 130
            wait_for(lambda: not command.family(), 3)
        assert f"To resume:\n  compalign-search run demo --out {out}" in command.stderr
        assert "Traceback" not in command.stderr
        seen.append(committed(out))

    with started(arguments, tmp_path) as command:
        more_epochs(command, out)
        seen.append(committed(out))
        command.workers()[0].kill()
        more_epochs(command, out, 3)
        command.process.suspend()
        assert "Another run is using" in invoke(*arguments, code=2).stderr
        command.process.kill()
        wait_for(lambda: not command.family(), 15)
    seen.append(committed(out))
    assert not read_study(out).snapshot().failures()

    brake.release()
    invoke(*arguments, "--in-process")
    assert_unbroken(out, unbroken_numbers(*SLOW, "samples=6"), *seen)


def test_a_ray_that_does_not_start_in_time_or_dies_gets_one_line(tmp_path, unbroken_numbers, brake):
    out = tmp_path / "out"
    arguments = run_arguments(out, *SLOW, "samples=1")
    impatient = os.environ | {"RAY_gcs_server_port_wait_time_s": "0"}
    late = finished(arguments, tmp_path, code=1, env=impatient)
    assert late.stderr.splitlines()[-1].startswith("Error: Ray did not start: Timed out")
    assert late.stderr.endswith("run the same command again.\n")

    with started(arguments, tmp_path) as command:
        more_epochs(command, out, 1)
        next(process for process in command.family() if process.name() == "raylet").kill()
        assert command.finish() == 1
        wait_for(lambda: not command.family(), 15)
    assert command.stderr.splitlines()[-1].startswith("Error: Ray's raylet process on this machine has died")
    assert "Traceback" not in command.stderr
    assert not read_study(out).snapshot().failures()

    before = committed(out)
    brake.release()
    run_here(tiny_space(*SLOW, "samples=1"), out)
    assert_unbroken(out, unbroken_numbers(*SLOW, "samples=1"), before)


def test_a_worker_that_outlives_its_driver_harms_nothing(tmp_path, unbroken_numbers, brake):
    """The first run is frozen in mid-epoch and loses its lock, and its workers wake while a second run is going.

    Killing the driver would not do: the kernel hangs up on stopped processes whose parent dies.
    """
    out = tmp_path / "out"
    arguments = run_arguments(out, *SLOW, "fixed.batch_size=16")
    with started(arguments, tmp_path) as first:
        more_epochs(first, out)
        time.sleep(0.15)
        orphans = first.workers()
        frozen = first.family()
        for process in (first.process, *frozen):
            process.suspend()
        (out / ".lock").unlink()
        before = committed(out)
        with started([*arguments, "--in-process"], tmp_path) as second:
            more_epochs(second, out, 1)
            assert orphans
            for process in orphans:
                process.resume()
            more_epochs(second, out, 3)
            brake.release()
            assert second.finish() == 0, second.stderr
    assert_unbroken(out, unbroken_numbers(*SLOW, "fixed.batch_size=16"), before)


def test_failing_trials_are_recorded_and_stop_no_other_of_their_pack(tmp_path):
    models = "['odd_models:broken', 'odd_models:greedy', 'odd_models:killed', lstm-classify]"
    changes = (f"grid.model={models}", "samples=1", "resources.pack=4")
    command = finished(run_arguments(tmp_path / "out", *changes), tmp_path, code=1)
    snapshot = read_study(tmp_path / "out").snapshot()
    assert [snapshot.outcome(trial) for trial in snapshot.trials()] == ["failed"] * 3 + ["completed"] * 2
    for advice in ("ZeroDivisionError", "Out of memory. Lower batch_size", "lost 4 times in a row"):
        assert advice in command.stderr
    assert "odd_models.py" in snapshot.history(snapshot.trials()[0]).failure


def test_a_full_disk_stops_the_run_and_keeps_what_was_committed(tmp_path, unbroken_numbers, brake):
    (out := tmp_path / "out").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", out], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        with started(run_arguments(out, *SLOW), tmp_path) as command:
            more_epochs(command, out)
            before = committed(out)
            with (out / "filler").open("wb", buffering=0) as filler:
                while command.process.poll() is None:
                    with pytest.raises(OSError, match="No space"):
                        while filler.write(bytes(2**20)):
                            pass
                    time.sleep(0.02)
            assert command.finish() == 1
        assert "The disk is full" in command.stderr
        assert "To resume" in command.stderr
        assert "Traceback" not in command.stderr
        (out / "filler").unlink()
        brake.release()
        invoke(*run_arguments(out, *SLOW), "--in-process")
        assert_unbroken(out, unbroken_numbers(*SLOW), before)
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


@pytest.mark.parametrize("seconds", [5, pytest.param(60, marks=pytest.mark.rehearsal)])
def test_an_s3_outage_is_survived_and_no_secret_is_stored(
    seconds, bucket, minio, tmp_path, unbroken_numbers, monkeypatch, brake
):
    if seconds == 60:
        monkeypatch.delenv("COMPALIGN_LEASE_SECONDS")
    out = f"{bucket}/my studies/été"
    with started(run_arguments(out, *SLOW), tmp_path) as command:
        more_epochs(command, out)
        before = committed(out)
        raylet = next(process for process in command.family() if process.name() == "raylet")
        logs = {path: path.read_bytes() for path in Path(raylet.environ()["HOME"]).rglob("*") if path.is_file()}
        minio.stop()
        time.sleep(seconds)
        minio.start()
        brake.release()
        assert command.finish() == 0, command.stderr
    assert_unbroken(out, unbroken_numbers(*SLOW), before)

    files = read_study(bucket).files
    stored = {key: files.read(key) for key in files.versions("my studies")}
    assert any(path.name == "raylet.out" for path in logs)
    assert "my studies/été/trials.parquet" in stored
    everything = logs | stored | {path: path.read_bytes() for path in command.logs}
    assert [name for name, data in everything.items() if SECRET_KEY.encode() in data] == []


@pytest.mark.rehearsal
@pytest.mark.parametrize(("store", "kills"), [("disk", 20), ("s3", 4)])
def test_kill_9_at_random_moments(store, kills, request, tmp_path, unbroken_numbers, ray_cpus):
    ray_cpus(2)
    out = f"{request.getfixturevalue('bucket')}/study" if store == "s3" else tmp_path / "out"
    # Epochs of a few hundredths of a second, so that many kills fall within a commit.
    changes = (f"samples={2 * kills}", "asha={max_epochs: 10, grace_epochs: 10}", "confirm.seeds=3")
    rng, seen = random.Random(0), []
    for kill in range(kills):
        with started(run_arguments(out, *changes), tmp_path) as command:
            if kill % 4 == 3:
                time.sleep(rng.uniform(0, 15))
            else:
                more_epochs(command, out, 1)
                time.sleep(rng.uniform(0, 1))
            assert command.process.poll() is None
            command.process.kill()
        seen.append(committed(out))
    finished(run_arguments(out, *changes), tmp_path)
    assert_unbroken(out, unbroken_numbers(*changes), *seen)
