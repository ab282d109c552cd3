"""A study that is deleted, a file system that lacks something, and a damaged lease."""

import errno
import fcntl
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compalign_ray.errors import InputError, StoreError, StudyDeleted
from compalign_ray.progress import SILENT
from compalign_ray.search.on_ray.executor import OnRay
from compalign_ray.store.disk import DiskFiles
from compalign_ray.store.lease import Lease
from compalign_ray.store.location import open_files
from tests.support import Notes, invoke, run_arguments, run_here, tiny_space


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def out(request, tmp_path):
    return f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/out"


def delete(out):
    if out.startswith("s3://"):
        parent = open_files(out.removesuffix("/out"))
        for key in parent.versions("out"):
            parent.delete(key)
    else:
        shutil.rmtree(out)


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_study_deleted_in_mid_run_stops_it_and_is_not_made_again(out):
    class Deleting(Notes):
        def started(self, logdir):
            delete(out)

    with pytest.raises(StudyDeleted, match="was deleted, moved or emptied"):
        run_here(tiny_space("grid.model=[sum-of-words]"), out, reporter=Deleting())
    assert open_files(out).names("") == []
    assert not Path(out).exists()


def test_an_emptied_study_ends_the_command_with_one_line_that_promises_nothing(tmp_path, monkeypatch):
    def empty(*_):
        for path in tmp_path.glob("[!.]*"):
            path.unlink()

    monkeypatch.setattr(OnRay, "run", empty)
    stderr = invoke(*run_arguments(tmp_path), code=1).stderr
    assert stderr.splitlines()[-1].startswith(f"Error: {tmp_path} was deleted")
    assert "is kept" not in stderr
    assert list(tmp_path.glob("[!.]*")) == []


def test_a_run_does_not_write_into_the_study_that_replaced_its_own(out):
    files = open_files(out)
    files.guard("token", b"first")
    open_files(out).write("token", b"second")
    for write in (files.write, files.create):
        with pytest.raises(StoreError, match="Another run took over"):
            write("record", b"")
    assert files.names("") == ["token"]


def test_a_folder_deleted_during_a_write_is_not_blamed_on_permissions(tmp_path, monkeypatch):
    files = DiskFiles(tmp_path / "out")
    files.write("token", b"mine")
    files.guard("token", b"mine")
    monkeypatch.setattr(os, "fsync", lambda _: shutil.rmtree(files.root))
    with pytest.raises(StudyDeleted):
        files.write("record", b"")


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOTSUP, errno.ENOSYS])
def test_without_hard_links_exactly_one_writer_still_wins(number, tmp_path, monkeypatch):
    def slow_replace(draft, path):
        time.sleep(0.02)
        os.rename(draft, path)

    monkeypatch.setattr(os, "link", failing(number))
    monkeypatch.setattr(os, "replace", slow_replace)
    DiskFiles(tmp_path).check_writable()
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda writer: DiskFiles(tmp_path).create("a/record", bytes([writer])), range(4)))
    assert sum(won) == 1
    assert (tmp_path / "a/record").read_bytes() == bytes([won.index(True)])
    assert os.listdir(tmp_path / "a") == ["record"]


def test_a_file_system_with_neither_links_nor_locks_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    with pytest.raises(InputError, match="has no file locks"):
        DiskFiles(tmp_path).check_writable()


@pytest.mark.parametrize("value", ["1m", "0", "-5", "nan", "inf"])
def test_a_bad_term_is_refused_before_any_request(value, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", value)
    stderr = invoke(*run_arguments("s3://nothing-listens/x"), code=2).stderr
    assert f"COMPALIGN_LEASE_SECONDS is '{value}'. Set it to a number of seconds" in stderr


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe{", b"[]", b"{}", b'{"seconds": "x", "released": false}', b'{"seconds": NaN, "released": false}'],
)
def test_a_damaged_lease_is_watched_and_then_taken_over(content, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "0.05")
    files = DiskFiles(tmp_path)
    files.write("lease/1", content)
    reporter = Notes()
    with Lease(files, reporter):
        assert files.read("lease/2")
    assert "lease/1 is damaged" in reporter.notes[0]


def test_a_damaged_lease_whose_holder_lives_is_not_taken_over(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "1.8")
    files = DiskFiles(tmp_path)
    with Lease(files, SILENT):
        files.write("lease/1", b"")
        with pytest.raises(InputError, match="Another run is using"), Lease(files, SILENT):
            pass
