"""The text of a typed value, for the file formats whose cells have types, and the lists that a cell may hold."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable
from numbers import Number
from typing import Any

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_NUMBER = r"-?\d++(?:\.\d*+)?+"
_ITEM = re.compile(f"{_STRING}|{_NUMBER}")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|(?=\])))*+\]")
_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")


class _Fraction(str):
    """A typed number such as 1.234, which as text could also be a thousand and more."""


def feature_text(cell: str) -> str:
    """Return a feature's cell. A typed number is spelled so that no style of writing numbers can misread it."""
    return f"{cell}0" if isinstance(cell, _Fraction) else cell


def as_cells(values: Iterable[Any]) -> list[str]:
    return [_as_text(value) for value in values]


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Number) and _THREE_DECIMALS.fullmatch(str(value)):
        return _Fraction(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        value = json.dumps(value, default=str, ensure_ascii=False)
    # JSON can spell half of a surrogate pair, which no file can hold.
    return str(value).encode(errors="replace").decode()


def items_of(cell: str) -> list[str | float] | None:
    """Return the strings and numbers of a cell that is a list of them, as JSON, Python or numpy writes one."""
    if not (cell.startswith("[") and _LIST.fullmatch(cell)):
        return None
    try:
        return json.loads(cell)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            return [ast.literal_eval(item) for item in _ITEM.findall(cell)]
    except (SyntaxError, ValueError):
        return None


def text_of(cell: str) -> str:
    """Return the text in a cell. A list of tokens, or of sentences, is joined by spaces."""
    items = items_of(cell.strip())
    if items is None or (items and not any(isinstance(item, str) for item in items)):
        return cell
    return " ".join(as_cells(items))
