"""The files of a loaded model, which stay readable after its folder has been replaced or deleted."""

import hashlib
import mmap
import os
import weakref
from pathlib import Path, PurePosixPath
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.inference.manifest import (
    CARD,
    DESCRIPTION,
    FILES,
    PLACEMENT,
    REPLACES,
    SCRIPT,
    STAGED_IN,
)
from compalign_ray.store.trial_files import encode

_UNCHECKED = (CARD, SCRIPT)
"""No load reads these. The user may edit or delete them, and an export replaces the script ahead of the rest."""
_SMALL_BYTES = 2**20


class HeldFiles:
    """A model's description and files. Making one raises ValueError if a file is not what was exported."""

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self._files: dict[str, _HeldFile] = {}
        for name, checksum in sorted(description[FILES].items()):
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"{DESCRIPTION} lists {name}, which is outside the model")
            if (folder / name).is_file():
                self._files[name] = _HeldFile(folder / name)
            if name in _UNCHECKED:
                continue
            if name not in self._files:
                raise ValueError(f"{name} is missing")
            if checksum is not None and self._files[name].checksum != checksum:
                raise ValueError(f"{name} does not match its checksum")
        self.names = list(self._files)
        self.description = {key: description[key] for key in description if key not in (STAGED_IN, REPLACES, PLACEMENT)}
        """The description of the model itself, with nothing about the place where it was found."""
        self.description[FILES] = {name: file.checksum for name, file in self._files.items()}

    def read(self, name: str) -> bytes:
        """Return a file as it was when the model was loaded, or raise InputError if it no longer can be."""
        return self._files[name].read()

    def contents(self) -> dict[str, bytes]:
        """Return every file of the model by its name, with the description."""
        return {name: self.read(name) for name in self.names} | {DESCRIPTION: encode(self.description)}


class _HeldFile:
    """A small file is kept in memory. A large one is kept open, which costs neither memory nor a copy."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data: bytes | None = None
        if path.stat().st_size <= _SMALL_BYTES:
            self._data = path.read_bytes()
            self.checksum = hashlib.sha256(self._data).hexdigest()
            return
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        with open(self._descriptor, "rb", closefd=False) as file:
            self.checksum = hashlib.file_digest(file, "sha256").hexdigest()

    def read(self) -> bytes:
        if self._data is not None:
            return self._data
        try:
            # Threads and forked processes share the descriptor's position, which a mapping does not use.
            with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as mapping:
                data = mapping[:]
        except (OSError, ValueError):
            data = b""
        if hashlib.sha256(data).hexdigest() != self.checksum:
            raise InputError(f"{self._path} has been overwritten since the model was loaded. Load the model again.")
        return data


def write_contents(folder: Path, contents: dict[str, bytes]) -> None:
    """Write what `HeldFiles.contents` returned into a new folder."""
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
