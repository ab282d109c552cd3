"""A study in a folder."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import filelock

from compalign_ray.errors import StoreError
from compalign_ray.progress import Reporter
from compalign_ray.store.files import Files, second_driver

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFiles(Files):
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().absolute()
        self.location = str(self.root)

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[Path]:
        try:
            yield self.root / key
        except OSError as error:
            advice = "Check the path and its permissions."
            if error.errno in _FULL:
                advice = "The disk is full. Free some space; every finished epoch is kept."
            raise StoreError(f"Cannot {action} {self.root / key}: {error.strerror}. {advice}") from None

    def _publish(self, key: str, data: bytes, put: Callable[[Path, Path], None]) -> bool:
        with self._explained("write", key) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".draft-{uuid4().hex}")
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                put(draft, path)
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
            return True

    def read(self, key: str) -> bytes | None:
        with self._explained("read", key) as path:
            try:
                return path.read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write(self, key: str, data: bytes) -> None:
        self._publish(key, data, os.replace)

    def create(self, key: str, data: bytes) -> bool:
        return self._publish(key, data, os.link)

    def delete(self, key: str) -> None:
        with self._explained("delete", key) as path:
            path.unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        with self._explained("list", folder) as path:
            return os.listdir(path) if path.exists() else []

    @contextmanager
    def exclusive(self, reporter: Reporter) -> Iterator[Callable[[], None]]:
        lock = filelock.FileLock(self.root / ".lock", timeout=0)
        with self._explained("lock", ".lock"):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise second_driver(self.location) from None
        try:
            yield lambda: None
        finally:
            lock.release()
