"""Credentials that are replaced in the middle of a run, on a real Ray and a real S3 server."""

import os
from pathlib import Path

import pytest

from tests.search.test_faults import SLOW, assert_unbroken, more_epochs
from tests.support import ACCESS_KEY, SECRET_KEY, committed, read_study, run_arguments, started

NEW_KEYS = ("renewed-access-key", "renewed-secret-41c7be90d2")


def restart_with_new_keys(minio, folder):
    """Keys in files outrank those that the fixture gives MinIO, and the old ones stop working."""
    minio.stop()
    with pytest.MonkeyPatch.context() as patch:
        for name, key in zip(("MINIO_ROOT_USER_FILE", "MINIO_ROOT_PASSWORD_FILE"), NEW_KEYS, strict=True):
            (folder / name).write_text(key)
            patch.setenv(name, str(folder / name))
        minio.start()


@pytest.mark.rehearsal
def test_a_run_waits_for_renewed_credentials_and_loses_nothing(
    bucket, minio, tmp_path, unbroken_numbers, monkeypatch, brake, ray_cpus
):
    def write_keys(access_key, secret_key):
        text = f"[default]\naws_access_key_id = {access_key}\naws_secret_access_key = {secret_key}\n"
        (tmp_path / ".aws/credentials").write_text(text)

    ray_cpus(1)
    monkeypatch.chdir(Path(__file__).parent)
    (tmp_path / ".aws").mkdir()
    write_keys(ACCESS_KEY, SECRET_KEY)
    unset = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SHARED_CREDENTIALS_FILE")
    env = {name: value for name, value in os.environ.items() if name not in unset} | {"HOME": str(tmp_path)}
    out = f"{bucket}/study"
    try:
        with started(run_arguments(out, *SLOW), tmp_path, env=env) as command:
            more_epochs(command, out)
            before, first_workers = committed(out), command.workers()
            restart_with_new_keys(minio, tmp_path)
            command.until(lambda: "InvalidAccessKeyId" in command.stderr)
            write_keys(*NEW_KEYS)
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", NEW_KEYS[0])
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", NEW_KEYS[1])
            more_epochs(command, out)
            assert command.workers() == first_workers
            raylet = next(process for process in command.family() if process.name() == "raylet")
            logs = [path.read_bytes() for path in Path(raylet.environ()["HOME"]).rglob("*") if path.is_file()]
            brake.release()
            assert command.finish() == 0, command.stderr
        assert "The run waits up to 10 minutes" in command.stderr
        assert "Traceback" not in command.stderr
        assert_unbroken(out, unbroken_numbers(*SLOW), before)
        files = read_study(bucket).files
        everything = [*logs, *map(files.read, files.walk("study")), *(path.read_bytes() for path in command.logs)]
        assert not any(secret.encode() in data for data in everything for secret in (SECRET_KEY, NEW_KEYS[1]))
    finally:
        minio.stop()
        minio.start()
