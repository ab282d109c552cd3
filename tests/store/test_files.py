import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ReadTimeoutError

from compalign_ray.errors import InputError, StoreError
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import SILENT
from compalign_ray.store import s3
from compalign_ray.store.location import open_files
from tests.support import SECRET_KEY

FOLDER = "my studies/été"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def files(request, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "1.2")
    return open_files(f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/{FOLDER}")


def test_read_write_list_delete(files):
    files.check_writable()
    assert (files.read("a/b"), files.names("a"), files.names("")) == (None, [], [])
    for key in ("a/b c+é", "a/d/e", "ab"):
        files.write(key, b"old")
    files.write("a/b c+é", b"new")
    assert (files.read("a/b c+é"), sorted(files.names("a"))) == (b"new", ["b c+é", "d"])
    for _ in range(2):
        files.delete("a/b c+é")
    assert files.names("a") == ["d"]


def test_of_many_writers_exactly_one_creates_a_file(files):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: files.create("record", bytes([number])), range(8)))
    assert sum(won) == 1
    assert files.read("record") == bytes([won.index(True)])


def test_a_second_driver_is_refused_until_the_first_ends(files):
    other = open_files(files.location)
    with files.exclusive(SILENT), pytest.raises(InputError, match="Another run is using"), other.exclusive(SILENT):
        pass
    with other.exclusive(SILENT) as check:
        assert check() is None


def test_a_killed_drivers_child_does_not_keep_the_lock(files):
    code = (
        "import subprocess, sys; from compalign_ray.store.location import *; from compalign_ray.progress import *\n"
        "with open_files(sys.argv[1]).exclusive(SILENT):\n"
        "    print(subprocess.Popen(['sleep', '60'], close_fds=False).pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, files.location], **pipes) as driver:
        child = int(driver.stdout.readline())
        driver.kill()
    try:
        with files.exclusive(SILENT) as check:
            assert check() is None
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_write_that_does_not_fit_is_explained_and_loses_nothing(tmp_path):
    files, limits = open_files(str(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    files.write("kept", b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, limits[1]))
    try:
        with pytest.raises(StoreError, match="The disk is full"):
            files.write("kept", bytes(2**26 + 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (files.names(""), files.read("kept")) == (["kept"], b"old")


@pytest.mark.parametrize(
    "location", ["s3://key:hunter2@bucket/x", "s3://bucket/x?secret_key=hunter2", "gs://a:hunter2@b"]
)
def test_a_secret_in_an_address_is_refused_and_not_repeated(location):
    with pytest.raises(InputError) as error:
        open_files(location)
    assert "hunter2" not in str(error.value)


@pytest.mark.slow
class TestS3:
    def test_a_long_listing_is_paged_and_a_large_file_goes_in_parts(self, bucket):
        files, data = open_files(bucket), os.urandom(17 * 2**20)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: files.write(f"trials/{number}/a", b""), range(1010)))
        assert len(files.names("trials")) == 1010
        files.write("large", data)
        assert files.read("large") == data
        assert files.versions("large")["large"].endswith('-3"')

    def test_a_create_whose_answer_is_lost_knows_that_it_won(self, bucket):
        files, answers = open_files(bucket), []

        def lose_the_first(**_):
            answers.append(1)
            if len(answers) == 1:
                raise ReadTimeoutError(endpoint_url="")

        files.client.meta.events.register("after-call.s3.PutObject", lose_the_first)
        assert files.create("record", b"mine")
        assert len(answers) == 2

    def test_what_is_wrong_with_a_bucket_is_named_before_any_work(self, bucket, monkeypatch):
        with pytest.raises(InputError, match=r"NoSuchBucket\. Create the bucket"):
            open_files("s3://no-such-bucket/x").check_writable()
        careless = open_files(bucket)
        careless.client.meta.events.register(
            "before-parameter-build.s3.PutObject", lambda params, **_: params.pop("IfNoneMatch") and None
        )
        with pytest.raises(InputError, match="ignores conditional writes"):
            careless.check_writable()
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"not-{SECRET_KEY}")
        with pytest.raises(InputError, match="Check the credentials") as error:
            open_files(bucket).check_writable()
        assert SECRET_KEY not in str(error.value)

    def test_an_outage_is_waited_out_but_not_for_ever(self, bucket, minio):
        minio.stop()
        with ThreadPoolExecutor(1) as pool:
            try:
                writing = pool.submit(open_files(bucket, patience=120).write, "late", b"data")
                with pytest.raises(StoreError, match="does not answer"):
                    open_files(bucket, patience=1).read("late")
            finally:
                minio.start()
            writing.result()
        assert open_files(bucket).read("late") == b"data"

    def test_stopping_the_program_ends_the_wait(self, monkeypatch):
        monkeypatch.setattr(s3, "GIVE_UP", stopping := threading.Event())
        threading.Timer(0.3, stopping.set).start()
        with pytest.raises(StoreError, match="does not answer"):
            open_files("s3://nothing-listens/x", patience=3600).read("key")

    def test_a_driver_that_was_taken_over_finds_out(self, bucket, monkeypatch):
        monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "0.6")
        files = open_files(bucket)
        with files.exclusive(SILENT) as check:
            files.write("lease/2", b"{}")
            time.sleep(0.7)
            with pytest.raises(StoreError, match="took over"):
                check()

    def test_inputs_are_fetched_again_when_they_change(self, bucket):
        files = open_files(f"{bucket}/{FOLDER}")
        for key in ("corpus/train.csv", "corpus/deep/dev.csv", "corpus2/other"):
            files.write(key, b"old")
        folder = fetch(f"{files.location}/corpus/", SILENT)
        assert sorted(path.name for path in folder.rglob("*.*")) == ["dev.csv", "train.csv"]
        assert fetch(f"{files.location}/corpus/train.csv", SILENT).read_bytes() == b"old"
        files.write("corpus/train.csv", b"new")
        assert fetch(f"{files.location}/corpus/train.csv", SILENT).read_bytes() == b"new"
        with pytest.raises(InputError, match="no file or folder"):
            fetch(f"{files.location}/corp", SILENT)
