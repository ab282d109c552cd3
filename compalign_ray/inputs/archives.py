"""The files in a folder, a zip, a tar or a lone file, any of them gzipped, through one interface."""

import gzip
import io
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from compalign_ray.errors import CompalignError, InputError

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_BUFFER = 2**20


@dataclass(frozen=True)
class Member:
    name: str
    """The file's path from the folder's own name, or within the archive, without `.gz`."""
    place: str
    """What messages call the file."""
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


@contextmanager
def seekable(stream: IO[bytes], place: str) -> Iterator[IO[bytes]]:
    """Yield the stream itself or, if it is a pipe, a temporary file with all that it holds."""
    if stream.seekable():
        yield stream
        return
    with ExitStack() as stack:
        try:
            # An unbuffered file has nothing left to write when it is closed on a full disk.
            copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            with open(copy.fileno(), "wb", closefd=False) as writer:
                shutil.copyfileobj(stream, writer)
        except gzip.BadGzipFile:
            raise
        except OSError as error:
            raise CompalignError(
                f"Cannot keep a copy of {place}: {error.strerror}. Set TMPDIR to a folder with room, or give a file."
            ) from None
        copy.seek(0)
        yield _buffered(copy)


def members(path: Path, *, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Member]:
    """Yield each file that is not hidden. Read one before asking for the next.

    `on_read` is told how many bytes of a lone file or an archive have been read.
    """
    for name, place, stream in _entries(path, on_read):
        if _is_hidden(name):
            continue
        if name.lower().endswith(".gz"):
            yield Member(name[:-3], place, _buffered(_Gunzipped(fileobj=stream)))
        else:
            yield Member(name, place, stream)


def _is_hidden(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return "__MACOSX" in parts or parts[-1].startswith("._") or any(part.startswith(".") for part in parts[1:-1])


class _Gunzipped(gzip.GzipFile):
    def seekable(self) -> bool:
        """Answer for the compressed stream. GzipFile itself says yes even on a pipe."""
        return cast(IO[bytes], self.fileobj).seekable()


class _Watched(io.FileIO):
    def __init__(self, path: Path, on_read: Callable[[float], None]) -> None:
        super().__init__(path)
        self.on_read = on_read

    def readinto(self, buffer: Any) -> int | None:
        if self.seekable():  # a pipe has no position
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
            with seekable(stream, str(path)) as packed, zipfile.ZipFile(packed) as archive:
                for info in archive.infolist():
                    if not info.is_dir():
                        yield info.filename, f"{path} ({info.filename})", _buffered(_unzipped(archive, info, path))
        elif path.name.lower().endswith(_TAR_SUFFIXES):
            with seekable(stream, str(path)) as packed, tarfile.open(fileobj=packed) as tar:
                for entry in tar:
                    if entry.isfile() and (content := tar.extractfile(entry)):
                        yield entry.name, f"{path} ({entry.name})", content
        else:
            yield path.name, str(path), stream


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path) -> IO[bytes]:
    try:
        return archive.open(info)
    except RuntimeError:  # also for Deflate64, which Windows uses for large files
        raise InputError(f"{path} has a password or an unusual compression. Unpack it first.") from None


def _buffered(stream: Any) -> IO[bytes]:
    """Add a buffer, which gives lines several times faster than a decompressor's own `readline`."""
    return io.BufferedReader(stream, _BUFFER)
