"""Bytes to text, with a message for a file in another encoding."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member

MAX_LINE = 100_000_000
"""The most characters in one line."""
QUOTED = re.compile(r'"(?:[^"]|"")*"')


def decode(
    data: bytes, place: str, encoding: str = "utf-8", *, advice: str = "Save it as UTF-8.", line: int = 1
) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line += data.count(b"\n", 0, getattr(error, "start", 0))
        raise InputError(f"{place}, line {line}: the text is not in the encoding {encoding}. {advice}") from None


def lines(member: Member) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers. U+0085 does not end a line."""
    for number, data in enumerate(chain.from_iterable(map(bytes.splitlines, member.stream)), start=1):
        line = decode(data, member.place, line=number)
        if line.strip(" \t"):
            yield number, line


def text_lines(stream: IO[bytes], place: str, encoding: str) -> Iterator[str]:
    """Yield every line with its ending. Bytes of another encoding are refused, by the line that holds them."""
    text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
    number = 1
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"{place}, line {number}: the line has more than {MAX_LINE:,} characters, which is the limit. "
                    "Shorten it. If it is a whole JSON document, save that as JSON Lines: one object on each line."
                )
            line.encode()  # raises if the line holds a byte that could not be decoded
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise InputError(
            f"{place}, line {number}: this is not text in {encoding}, or it holds a NUL. Save it as UTF-8, or name "
            "its encoding with `encoding` (or --encoding): Windows programs mostly write cp1252 or utf-16."
        ) from None
    finally:
        if not text.closed:
            text.detach()  # leaves the stream open, so that it can be read again


def whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Yield each line without its ending. Once a line feed has ended one, a bare carriage return no longer does."""
    feeds = False
    start = ""
    for piece in pieces:
        feeds = feeds or piece.endswith("\n")
        if feeds and piece.endswith("\r"):
            start += piece
        else:
            yield (start + piece).rstrip("\r\n")
            start = ""
    if start:
        yield start.rstrip("\r")


def unquoted(cell: str) -> str:
    """Undo the quoting of a spreadsheet, which saves a cell with quotes inside further quotes and doubles its own."""
    inner = cell[1:-1]
    if '""' in inner and QUOTED.fullmatch(cell):
        return inner.replace('""', '"')
    return cell


def json_object(line: str, place: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if line.lstrip().startswith("["):
        raise InputError(
            f"{place}, line {number}: this is a JSON array. Save it as JSON Lines: one object on each line."
        )
    if not isinstance(record, dict):
        raise InputError(f"{place}, line {number}: this is not one whole JSON object. Mend or remove the line.")
    return record
