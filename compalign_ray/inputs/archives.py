"""The files in a folder, a zip, a tar or a lone file, any of them gzipped, through one interface."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from compalign_ray.errors import InputError

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_BUFFER = 2**20


@dataclass(frozen=True)
class Member:
    name: str
    """Its path from the folder's own name, or within the archive, without `.gz`."""
    place: str
    """What to call it in a message."""
    stream: IO[bytes]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the many ways in which reading a file can fail into one message."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is cut short, damaged, or not what its name says ({error}). Download or copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from None


def members(path: Path, *, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Member]:
    """Read each member before asking for the next. `on_read` hears how far into a lone file or archive it is."""
    for name, place, stream in _entries(path, on_read):
        parts = PurePosixPath(name).parts
        hidden = parts[-1].startswith("._") or any(part.startswith(".") for part in parts[1:-1])
        if "__MACOSX" not in parts and not hidden:
            if name.lower().endswith(".gz"):
                name, stream = name[:-3], _buffered(gzip.GzipFile(fileobj=stream))
            yield Member(name, place, stream)


class _Watched(io.FileIO):
    def __init__(self, path: Path, on_read: Callable[[float], None]) -> None:
        super().__init__(path)
        self.on_read = on_read

    def readinto(self, buffer: Any) -> int | None:
        self.on_read(self.tell())
        return super().readinto(buffer)


def _entries(path: Path, on_read: Callable[[float], None]) -> Iterator[tuple[str, str, IO[bytes]]]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.is_file():
                with file.open("rb") as stream:
                    yield file.relative_to(path.parent).as_posix(), str(file), stream
        return
    with io.BufferedReader(_Watched(path, on_read), _BUFFER) as stream:
        if path.name.lower().endswith(".zip"):
            with zipfile.ZipFile(stream) as archive:
                for info in archive.infolist():
                    if not info.is_dir():
                        yield info.filename, f"{path} ({info.filename})", _buffered(_unzipped(archive, info))
        elif path.name.lower().endswith(_TAR_SUFFIXES):
            with tarfile.open(fileobj=stream) as tar:
                for entry in tar:
                    if entry.isfile() and (content := tar.extractfile(entry)):
                        yield entry.name, f"{path} ({entry.name})", content
        else:
            yield path.name, str(path), stream


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(info)
    except RuntimeError:  # also for Deflate64, which Windows uses for large files
        raise InputError(f"{archive.filename} has a password or an unusual compression. Unpack it first.") from None


def _buffered(stream: Any) -> IO[bytes]:
    """Lines come several times faster through this than from a decompressor's own `readline`."""
    return io.BufferedReader(stream, _BUFFER)
