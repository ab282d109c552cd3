"""The files in a folder, a zip, a tar or a lone file, any of them compressed, through one interface."""

import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inputs.compression import COMPRESSIONS, Decompressed, check_expansion, damaged

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_SYSTEM_FILES = (".ds_store", "thumbs.db", "desktop.ini")
_BUFFER = 2**20


@dataclass(frozen=True)
class Member:
    name: str
    """The file's path from the folder's own name, or within the archive, without the suffix of its compression."""
    place: str
    """What messages call the file."""
    stream: IO[bytes]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the many ways in which reading a file can fail into one message."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise damaged(str(path), error) from None
    except OSError as error:
        if error.errno is None:  # gzip and bzip2 report a faulty stream so
            raise damaged(str(path), error) from None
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
        stem, dot, suffix = name.rpartition(".")
        if opener := COMPRESSIONS.get(dot + suffix.lower()):
            yield Member(stem, place, _buffered(Decompressed(opener, stream, place)))
        else:
            yield Member(name, place, stream)


def is_collection(path: Path) -> bool:
    """Tell whether a path is a folder or an archive whose files can be listed before they are read."""
    return path.is_dir() or (path.is_file() and path.name.lower().endswith((".zip", *_TAR_SUFFIXES)))


def is_about_data(name: str) -> bool:
    """Tell whether a file is one of those that come with data, such as a README."""
    return PurePosixPath(name).name.lower().startswith(("readme", "licen", "meta", "notice", "copying", "citation"))


def _is_hidden(name: str) -> bool:
    parts = PurePosixPath(name).parts
    if "__MACOSX" in parts or parts[-1].startswith("._") or parts[-1].lower() in _SYSTEM_FILES:
        return True
    return any(part.startswith(".") for part in parts[1:-1])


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
                check_zip(archive, str(path))
                for info in archive.infolist():
                    if not info.is_dir():
                        yield info.filename, f"{path} ({info.filename})", _buffered(_unzipped(archive, info, path))
        elif path.name.lower().endswith(_TAR_SUFFIXES):
            with seekable(stream, str(path)) as packed, tarfile.open(fileobj=packed) as tar:
                size = os.fstat(packed.fileno()).st_size
                for entry in tar:
                    check_expansion(entry.offset_data + entry.size, size, str(path))
                    if entry.isfile() and (content := tar.extractfile(entry)):
                        yield entry.name, f"{path} ({entry.name})", content
        else:
            yield path.name, str(path), stream


def check_zip(archive: zipfile.ZipFile, place: str) -> None:
    """Refuse a zip by the sizes that it declares. No more than those is ever unpacked."""
    files = archive.infolist()
    check_expansion(sum(file.file_size for file in files), sum(file.compress_size for file in files), place)


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path) -> IO[bytes]:
    try:
        return archive.open(info)
    except RuntimeError:  # also for Deflate64, which Windows uses for large files
        raise InputError(f"{path} has a password or an unusual compression. Unpack it first.") from None


def _buffered(stream: Any) -> IO[bytes]:
    """Add a buffer, which gives lines several times faster than a decompressor's own `readline`."""
    return io.BufferedReader(stream, _BUFFER)
