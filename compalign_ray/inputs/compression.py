"""Read gzip, bzip2 and xz streams, and refuse what would unpack to far more than any real file does."""

import bz2
import gzip
import io
import lzma
import zlib
from collections import deque
from collections.abc import Callable
from typing import IO, Any

from compalign_ray.errors import InputError

COMPRESSIONS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_RATIO = 100
FREE_BYTES = 100_000_000
"""A file may unpack to this size whatever its ratio."""
_BLOCK = 2**20


def damaged(place: str, error: Exception) -> InputError:
    return InputError(f"{place} is cut short, damaged, or not what its name says ({error}). Download or copy it again.")


def check_expansion(unpacked: int, packed: int, place: str) -> None:
    if unpacked > max(FREE_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"{place} unpacks to more than {FREE_BYTES // 10**6} MB and {MAX_RATIO} times its size, which is the "
            "limit, since real text does not shrink so much. If you trust it, unpack it first, or save it as CSV."
        )


class _Counted:
    """A stream that counts the bytes read from it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.count += len(data)
        return data


class Decompressed(io.RawIOBase):
    """While the ratio is over the limit it reads ahead, so that a bomb is refused before any of it is parsed."""

    def __init__(self, opener: Callable[[Any], Any], packed: IO[bytes], place: str) -> None:
        self.packed = _Counted(packed)
        self.stream = opener(self.packed)
        self.place = place
        self.count = 0
        self.ahead: deque[bytes] = deque()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.ahead:
            self._read_ahead()
        if not self.ahead:
            return 0
        block = self.ahead.popleft()
        size = min(len(block), len(buffer))
        buffer[:size] = block[:size]
        if size < len(block):
            self.ahead.appendleft(block[size:])
        return size

    def _read_ahead(self) -> None:
        try:
            while block := self.stream.read(_BLOCK):
                self.ahead.append(block)
                self.count += len(block)
                check_expansion(self.count, self.packed.count, self.place)
                if self.count <= MAX_RATIO * self.packed.count:
                    return
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise damaged(self.place, error) from None
