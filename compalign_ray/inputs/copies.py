"""Whole files and folders in the cache: downloads, copies from S3 and the demo's data.

Each entry has a seal, a small file with its checksum. An entry that no longer matches its seal is made again.
"""

import errno
import functools
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock

from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cache_root, drafting, files_in, fingerprint, note_unwritable
from compalign_ray.progress import Reporter

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cached_copy(name: str, make: Callable[[Path], None], reporter: Reporter) -> Path:
    """Return the path of the cache's entry `name`, which `make` writes if it is missing or damaged.

    `make` may find files at the path from an earlier call that was interrupted. If the cache cannot be written,
    the entry is made in a temporary folder that lasts as long as this process.
    """
    root = cache_root()
    try:
        return _Entry(root, name).provide(make, reporter)
    except OSError as error:
        if error.errno in _FULL:
            raise _no_room(root / name, error) from None
        note_unwritable(error, reporter)
    try:
        return _Entry(Path(_stand_in(root).name), name).provide(make, reporter)
    except OSError as error:
        raise _no_room(root / name, error) from None


def _no_room(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot keep {path}: {error.strerror}. Set COMPALIGN_CACHE to a writable folder with room.")


@functools.cache
def _stand_in(root: Path) -> tempfile.TemporaryDirectory[str]:
    """Return the temporary folder that stands in for the cache at `root`."""
    return tempfile.TemporaryDirectory(prefix="compalign-cache-")


class _Entry:
    """One file or folder under a cache's root, with its seal."""

    def __init__(self, root: Path, name: str) -> None:
        self.path = root / name
        self.seal = root / "seals" / f"{digest(name)[:32]}.json"

    def provide(self, make: Callable[[Path], None], reporter: Reporter) -> Path:
        if self._is_sound():  # this needs no lock, so a read-only cache still serves what it has
            return self.path
        self.seal.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.seal.with_suffix(".lock")):
            if self._is_sound():
                return self.path
            if self.seal.exists():
                if self.path.exists():
                    reporter.note(f"{self.path} in the cache is damaged, so it is made again.")
                self._remove()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            make(self.path)
            self._write_seal(self._checksum())
        return self.path

    def _is_sound(self) -> bool:
        """Compare the entry with its seal. A large one is read only if its sizes or times have changed."""
        try:
            seal = json.loads(self.seal.read_bytes())
            current = fingerprint(self.path)
            if current and current == seal["fingerprint"]:
                return True
            if self._checksum() != seal["sha256"]:
                return False
        except (OSError, ValueError, KeyError, TypeError):
            return False
        if current:
            with suppress(OSError):
                self._write_seal(seal["sha256"])
        return True

    def _checksum(self) -> str:
        hashes = {}
        for path in files_in(self.path):
            with path.open("rb") as file:
                hashes[str(path.relative_to(self.path))] = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(hashes)

    def _write_seal(self, checksum: str) -> None:
        with drafting(self.seal) as draft:
            draft.write_text(json.dumps({"sha256": checksum, "fingerprint": fingerprint(self.path)}))

    def _remove(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)
        self.seal.unlink()
