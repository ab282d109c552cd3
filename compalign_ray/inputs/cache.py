"""Prepared inputs, kept as Arrow files. Anything here can be deleted at any time."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import platformdirs
import pyarrow as pa

from compalign_ray.errors import InputError
from compalign_ray.identity import digest

SMALL_BYTES = 2**20


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("COMPALIGN_CACHE") or platformdirs.user_cache_dir("compalign-ray")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}. Set COMPALIGN_CACHE to another folder.") from None
    return folder


def fingerprint(path: Path) -> str | None:
    """Changes whenever a file or folder does, without reading it. None for one too small to be worth a cache."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = {str(file.absolute()): file.stat() for file in files if file.is_file()}
    if sum(stat.st_size for stat in stats.values()) < SMALL_BYTES:
        return None
    return digest({name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()})


def cached(kind: str, key: tuple[Any, ...], make: Callable[[], pa.Table]) -> pa.Table:
    """The table stored under `key`, or a new one. A key that holds None is never stored."""
    if any(part is None for part in key):
        return make()
    path = cache_folder(kind) / f"{digest(*key)[:32]}.arrow"
    with suppress(OSError, pa.ArrowInvalid):
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    table = make().combine_chunks()
    draft = path.with_name(f".draft-{uuid4().hex}")
    with suppress(OSError):  # a full disk only makes the next start slower
        with pa.ipc.new_file(draft, table.schema) as writer:
            writer.write_table(table)
        draft.replace(path)
    draft.unlink(missing_ok=True)
    return table


def cached_matrix(kind: str, key: tuple[Any, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
    def table() -> pa.Table:
        matrix = make()
        return pa.table({"vector": pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])})

    column = cached(kind, key, table)["vector"].chunk(0)
    return column.values.to_numpy().reshape(len(column), -1)
