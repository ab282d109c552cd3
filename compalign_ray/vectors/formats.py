"""Stream the records of a word2vec, GloVe or fastText `.vec` file, in text or binary.

Every record's shape is checked, but numbers are parsed only for the words that a caller wants.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from compalign_ray.errors import InputError

MAX_DIM = 16_384
MAX_LINE = 2**20
_BLOCK = 2**20
_BOM = b"\xef\xbb\xbf"
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
Records = Iterator[tuple[int, bytes, bytes]]
"""A line or record number, a key, and the bytes that hold its vector."""


@dataclass(frozen=True)
class VectorStream:
    dim: int
    records: Records
    parse: Callable[[int, bytes], np.ndarray]


def open_stream(stream: IO[bytes], place: str) -> VectorStream:
    first, number = stream.readline(MAX_LINE).removeprefix(_BOM), 1
    while first and not first.strip():
        first, number = stream.readline(MAX_LINE), number + 1
    if first.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{place} is in UTF-16. Save it as UTF-8.")
    if b"\r" in first.rstrip():
        raise InputError(f"{place}, line {number}: its lines end in a carriage return alone. Save it with line feeds.")
    if header := _HEADER.fullmatch(first):
        count, dim = int(header[1]), int(header[2])
        first, number = stream.readline(MAX_LINE), number + 1
    else:
        count, dim = None, _trailing_numbers(first)
    if not 0 < dim <= MAX_DIM:
        raise InputError(
            f"{place}, line 1: this is neither a header (`words dim`) nor a word and its numbers (at most "
            f"{MAX_DIM:,}, set apart by spaces). Give a word2vec, GloVe or fastText file."
        )
    if count is not None and _is_binary(first, dim, stream):
        return VectorStream(dim, _binary(stream, first, count, dim, place), _parser(place, "record", _unpack))
    records = _text(chain([first], iter(partial(stream.readline, MAX_LINE), b"")), number, count, dim, place)
    return VectorStream(
        dim, records, _parser(place, "line", lambda line: np.array(line.rsplit(None, dim)[-dim:], np.float32))
    )


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[0 if line[:1].isspace() else 1 :]
    return next((i for i, field in enumerate(reversed(fields)) if not _NUMBER.fullmatch(field)), len(fields))


def _is_binary(first: bytes, dim: int, stream: IO[bytes]) -> bool:
    if _trailing_numbers(first) >= min(dim, 3):
        return False
    sample = first + stream.peek(4096)[:4096]  # type: ignore[attr-defined]
    return bool(_CONTROL.search(sample)) or "\ufffd" in sample[:-3].decode(errors="replace")


def _unpack(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f4")


def _parser(place: str, unit: str, convert: Callable[[bytes], np.ndarray]) -> Callable[[int, bytes], np.ndarray]:
    def parse(number: int, data: bytes) -> np.ndarray:
        try:
            with np.errstate(over="ignore"):
                vector = convert(data)
            if np.isfinite(vector).all():
                return vector
        except ValueError:
            pass
        raise InputError(f"{place}, {unit} {number}: a value is not a finite number. Mend or remove the {unit}.")

    return parse


def _text(lines: Iterator[bytes], start: int, count: int | None, dim: int, place: str) -> Records:
    seen, number = 0, start
    for number, raw in enumerate(lines, start):
        line = raw.rstrip()
        if not line:
            continue
        seen += 1
        if line.count(b" ") == dim:
            yield number, line[: line.index(b" ")], line
        else:
            yield number, _unusual_key(line, dim, f"{place}, line {number}"), line
    if count not in (None, seen):
        raise InputError(
            f"{place}, line {number}: the file ends after {seen:,} vectors, but its header says {count:,}. "
            "Download it again if it was cut short, or correct the header."
        )


def _unusual_key(line: bytes, dim: int, place: str) -> bytes:
    """The key of a line with tabs, or whose key holds or is a space. Or the line is ragged."""
    numbers = _trailing_numbers(line)
    if numbers != dim:
        raise InputError(
            f"{place}: the line has {numbers} numbers, and the file's vectors have {dim}. "
            "Download the file again if it was cut short, or mend the line."
        )
    fields = line.rsplit(None, dim)
    return fields[0] if len(fields) > dim else b" "


def _binary(stream: IO[bytes], data: bytes, count: int, dim: int, place: str) -> Records:
    size, at = 4 * dim, 0
    for number in range(1, count + 1):
        # A key may be a space itself, and a newline may or may not end the record before.
        while (space := data.find(b" ", at + 1 + data.startswith(b"\n ", at))) < 0 or space + 1 + size > len(data):
            block = stream.read(_BLOCK)
            if not block or len(data) - at > MAX_LINE + size:
                raise InputError(
                    f"{place}, record {number:,}: the file ends here, but its header says {count:,} vectors. "
                    "It was cut short: download it again."
                )
            data, at = data[at:] + block, 0
        key, at = data[at:space].lstrip(b"\r\n"), space + 1 + size
        yield number, key, data[space + 1 : at]
    if (data[at:] + stream.read(_BLOCK)).strip():
        raise InputError(
            f"{place}: more follows the {count:,} vectors of {dim} that its header names. Correct the header."
        )
