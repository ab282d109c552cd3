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
from compalign_ray.store.files import Files, deleted, second_driver

DRAFT = ".draft-"
"""Starts the name of a file that is being written."""
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
_NO_HARD_LINKS = (errno.EPERM, *_UNSUPPORTED)
_NO_LOCKS = (errno.ENOLCK, *_UNSUPPORTED)


def _advice(action: str, error: OSError) -> str:
    if error.errno in _FULL:
        return "The disk is full. Free some space; every finished epoch is kept."
    if action == "lock" and error.errno in _NO_LOCKS:
        return "This file system has no file locks, which keep results safe. Use a folder on another one, or S3."
    return "Check the path and its permissions."


class DiskFiles(Files):
    """The files under a folder. Each is written as a draft, and gets its name once it is whole."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().absolute()
        self.location = str(self.root)

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[Path]:
        try:
            yield self.root / key
        except OSError as error:
            if self._marker and error.errno == errno.ENOENT:  # the folder went in the middle of a write
                raise deleted(self.location) from None
            cause = error.strerror or error
            raise StoreError(f"Cannot {action} {self.root / key}: {cause}. {_advice(action, error)}") from None

    def _publish(self, key: str, data: bytes, put: Callable[[Path, Path], None]) -> bool:
        self.check_guard()
        with self._explained("write", key) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{DRAFT}{uuid4().hex}")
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
        return self._publish(key, data, self._name_once)

    def _name_once(self, draft: Path, path: Path) -> None:
        """Give the draft its name, or raise FileExistsError if another writer has taken that name."""
        try:
            os.link(draft, path)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            # FAT, exFAT and many network mounts have no hard links, so there the writers take turns.
            with self._explained("lock", ".create-lock") as lock_path:
                turn = filelock.FileLock(lock_path).acquire(timeout=60)
            with turn:
                if os.path.lexists(path):
                    raise FileExistsError(path) from None
                os.replace(draft, path)

    def delete(self, key: str) -> None:
        with self._explained("delete", key) as path:
            path.unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        with self._explained("list", folder) as path:
            return os.listdir(path) if path.exists() else []

    def walk(self, key: str) -> list[str]:
        if self._is_folder(key):
            return [found for name in self.names(key) for found in self.walk(f"{key}/{name}")]
        return [key] if os.path.lexists(self.root / key) else []

    def copy(self, source: str, key: str) -> None:
        with self._explained("read", source) as path:
            data = path.read_bytes()
        self.write(key, data)

    def prune(self, folder: str) -> None:
        if not self._is_folder(folder):
            return
        for name in self.names(folder):
            self.prune(f"{folder}/{name}")
        if not self.names(folder):
            with self._explained("delete", folder) as path:
                path.rmdir()

    def _is_folder(self, key: str) -> bool:
        return os.path.isdir(self.root / key) and not os.path.islink(self.root / key)

    @contextmanager
    def exclusive(self, reporter: Reporter) -> Iterator[Callable[[], None]]:
        lock = filelock.FileLock(self.root / ".lock", timeout=0)
        with self._explained("lock", ".lock"):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise second_driver(self.location) from None
        try:
            yield self.check_guard
        finally:
            if self.vacated:
                self.delete(".lock")
            lock.release()
