import errno
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest

from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import SMALL_BYTES, cached
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import SILENT
from compalign_ray.store.location import open_files
from tests.support import Notes, run_here, tiny_space

TABLE = pa.table({"word": ["first", "second"]})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def never(*_):
    pytest.fail("a sound entry was made again")


def another_entry(path):
    cached("other", ("other",), lambda: pa.table({"number": [1]}))
    shutil.copy(next(path.parents[1].glob("other/*")), path)


DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "flipped": lambda path: path.write_bytes(path.read_bytes().replace(b"first", b"firsu")),
    "another schema": another_entry,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_table_is_made_again(damage, cache):
    cached("tokens", ("key",), lambda: TABLE)
    DAMAGES[damage](next(cache.glob("tokens/*")))
    assert cached("tokens", ("key",), lambda: TABLE) == TABLE
    assert cached("tokens", ("key",), never) == TABLE


@pytest.mark.parametrize("pattern", ["demo-1/*", "seals/*", "*/*"])
def test_a_damaged_demo_file_is_made_again(pattern, cache):
    content = fetch("generated:a.vec", SILENT).read_bytes()
    for path in cache.glob(pattern):
        path.write_bytes(path.read_bytes()[::-1])
    reporter = Notes()
    assert fetch("generated:a.vec", reporter).read_bytes() == content
    assert "in the cache is damaged" in reporter.notes[0]


def test_a_large_copy_is_made_again_if_it_changed_but_not_if_it_was_only_touched():
    def make(path):
        path.write_bytes(bytes(SMALL_BYTES))

    path = cached_copy("large", make, SILENT)
    os.utime(path, (1, 1))
    assert cached_copy("large", never, SILENT) == path
    path.write_bytes(b"x" * SMALL_BYTES)
    assert cached_copy("large", make, SILENT).read_bytes() == bytes(SMALL_BYTES)


@pytest.mark.slow
def test_a_copy_from_s3_outlasts_damage_and_the_loss_of_the_cache(bucket, cache):
    open_files(bucket).write("corpus/train.csv", b"content")
    (fetch(f"{bucket}/corpus", SILENT) / "train.csv").write_bytes(b"damaged")
    assert (fetch(f"{bucket}/corpus", SILENT) / "train.csv").read_bytes() == b"content"
    shutil.rmtree(cache)
    cache.touch()
    assert (fetch(f"{bucket}/corpus", SILENT) / "train.csv").read_bytes() == b"content"


def test_a_full_cache_is_named():
    def make(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(InputError, match=r"No space left on device\. Set COMPALIGN_CACHE"):
        cached_copy("large", make, SILENT)


def test_a_study_runs_without_a_cache_and_says_so_once(cache, tmp_path):
    cache.touch()
    reporter = Notes()
    space = tiny_space("grid.model=[sum-of-words]", "samples=1")
    assert run_here(space, tmp_path / "out", reporter=reporter).complete
    assert sum("Set COMPALIGN_CACHE" in note for note in reporter.notes) == 1


@pytest.mark.slow
def test_a_read_only_cache_serves_what_it_has_and_the_rest_is_made(cache):
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    read_only = ["unshare", "--mount", "sh", "-c", mount, cache]
    fetch("generated:a.vec", SILENT)
    cached("tokens", ("old",), lambda: TABLE)
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"], capture_output=True).returncode:
        pytest.skip("a read-only mount needs root on Linux")
    code = (
        "from compalign_ray.inputs.cache import *; from compalign_ray.inputs.fetch import *\n"
        "print(len(cached('tokens', ('old',), None)), len(cached('tokens', ('new',), lambda: pa.table({'a': [1]}))))\n"
        "print(*(fetch(f'generated:{name}.vec', Reporter()).is_relative_to(cache_root()) for name in 'ab'))"
    )
    result = subprocess.run([*read_only, sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["2", "1", "True", "False"], result.stderr
