"""The cache folder, and the prepared inputs that it keeps as Arrow files. Any of it can be deleted at any time."""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import platformdirs
import pyarrow as pa

from compalign_ray.identity import digest
from compalign_ray.progress import Reporter

SMALL_BYTES = 2**20
_CHECKSUM_BYTES = 4
_noted: set[Path] = set()
"""The cache folders that the user has been told cannot be written."""


def cache_root() -> Path:
    chosen = os.environ.get("COMPALIGN_CACHE") or platformdirs.user_cache_dir("compalign-ray")
    return Path(chosen).expanduser().absolute()


def check_cache(reporter: Reporter) -> None:
    """Tell the user if the cache cannot be written. Work goes on without it."""
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_root()).close()
    except OSError as error:
        note_unwritable(error, reporter)


def note_unwritable(error: OSError, reporter: Reporter) -> None:
    root = cache_root()
    if root not in _noted:
        _noted.add(root)
        reporter.note(
            f"The cache {root} cannot be written ({error.strerror}), so what it lacks is fetched or prepared again "
            "at every start. Set COMPALIGN_CACHE to a folder that you can write."
        )


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid4().hex}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def files_in(path: Path) -> list[Path]:
    """List every file under a folder, or the file itself."""
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in candidates if file.is_file()]


def fingerprint(path: Path) -> str | None:
    """Return a hash that changes whenever a file or folder does, without reading it.

    It is None for one too small to be worth a cache.
    """
    stats = {str(file.absolute()): file.stat() for file in files_in(path)}
    if sum(stat.st_size for stat in stats.values()) < SMALL_BYTES:
        return None
    return digest({name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()})


def cached(kind: str, key: tuple[Any, ...], make: Callable[[], pa.Table]) -> pa.Table:
    """Return the table stored under `key`, or make it if it is missing or damaged.

    A key that holds None is never stored.
    """
    if any(part is None for part in key):
        return make()
    path = _path(kind, key)
    with suppress(OSError, ValueError):
        return _load(path)
    table = make().combine_chunks()
    with suppress(OSError):  # a full or read-only cache only makes the next start slower
        _store(path, table)
    return table


def cached_matrix(kind: str, key: tuple[Any, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
    return _matrix(cached(kind, key, lambda: _table(make())))


def stored_matrix(kind: str, key: tuple[Any, ...]) -> np.ndarray | None:
    """Map the matrix that is stored under `key` into memory, or return None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        return _matrix(_load(_path(kind, key)))
    return None


def store_matrix(kind: str, key: tuple[Any, ...], matrix: np.ndarray) -> np.ndarray:
    """Store a matrix, and return it mapped from its file so that it takes no memory, if the cache can be written."""
    with suppress(OSError, ValueError):
        _store(_path(kind, key), _table(matrix))
        return _matrix(_load(_path(kind, key)))
    return matrix


def _path(kind: str, key: tuple[Any, ...]) -> Path:
    return cache_root() / kind / f"{digest(*key)[:32]}.arrow"


def _table(matrix: np.ndarray) -> pa.Table:
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])})


def _matrix(table: pa.Table) -> np.ndarray:
    column = table["vector"].chunk(0)
    return column.values.to_numpy().reshape(len(column), -1)


def _checksum(path: Path, content: pa.Buffer) -> bytes:
    """Return the bytes that end an entry. They cover its name too, so that no entry passes for another."""
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(_CHECKSUM_BYTES)


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(os.fsencode(path)) as file:
        return file.read_buffer()


def _load(path: Path) -> pa.Table:
    """Map an entry into memory. Raises ValueError if it is not what was stored."""
    entry = _mapped(path)
    content = entry[:-_CHECKSUM_BYTES]
    if entry[-_CHECKSUM_BYTES:].to_pybytes() != _checksum(path, content):
        raise ValueError(f"{path} is damaged")
    return pa.ipc.open_file(content).read_all()


def _store(path: Path, table: pa.Table) -> None:
    with drafting(path) as draft:
        with draft.open("wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        checksum = _checksum(path, _mapped(draft))
        with draft.open("ab") as file:
            file.write(checksum)
