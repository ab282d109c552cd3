"""Bytes to text, with a message for a file in another encoding."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member

_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def decode(
    data: bytes, place: str, encoding: str = "utf-8", *, advice: str = "Save it as UTF-8.", line: int = 1
) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line += data.count(b"\n", 0, getattr(error, "start", 0))
        raise InputError(f"{place}, line {line}: the text is not in the encoding {encoding}. {advice}") from None


def lines(member: Member) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers. U+0085 does not end a line."""
    for number, data in enumerate(chain.from_iterable(map(bytes.splitlines, member.stream)), start=1):
        if (line := decode(data, member.place, line=number)).strip(" \t"):
            yield number, line


def unquoted(cell: str) -> str:
    """A spreadsheet saves a cell that holds quotes inside further quotes, and doubles its own."""
    return cell[1:-1].replace('""', '"') if '""' in cell[1:-1] and _QUOTED.fullmatch(cell) else cell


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
