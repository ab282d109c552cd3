"""A user's text stays text in Markdown and in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?(e[-+]\d+)?")


def markdown_text(value: str) -> str:
    one_line = re.sub(r"[\r\n]", " ", value)
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", one_line)


def spreadsheet_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A number is safe as it is."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def csv_line(cells: Iterable[object]) -> str:
    """Return one row of CSV, which ends in a line feed."""
    line = io.StringIO()
    # The writer quotes only the line breaks that are in its own terminator, so that has to hold both.
    csv.writer(line, lineterminator="\r\n").writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"
