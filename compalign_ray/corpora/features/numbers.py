"""Read numbers as people and spreadsheets write them, such as `$1,234.50`, `1.234,5 €`, `(12)`, `15%` or `3 kg`."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

_LARGEST = 1e300
_LEAST_GROUPED = 5
"""`1.234` is mostly a fraction, so a point groups thousands only if this many values show it, or one ends in 0."""
_DIGITS = r"(?:\d+(?:[.,' ]\d+)*[.,]?|[.,]\d+)(?:e[-+]?\d{1,3})?"
_AMOUNT = re.compile(
    rf"(?P<minus>[-+]?) ?(?P<before>[^\W\d_]{{0,8}}) ?(?P<inner>-?)(?P<digits>{_DIGITS}) ?(?P<after>%|[^\W\d_]{{0,8}})"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?P<mark>[.,' ])(?:\d\d(?P=mark))*\d{3})(?:(?P=mark)\d{3})*")
"""A whole number with its thousands grouped, in threes or as in India."""
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


class _Amount(NamedTuple):
    digits: str
    factor: float
    unit: str


def _amount(cell: str) -> _Amount | None:
    """Part a cell's digits from its sign and its unit. A currency's symbol plays no part."""
    text = cell.lower()
    if len(text) > 60:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
        text = "".join(character for character in text if unicodedata.category(character) != "Sc")
    text = text.replace("$", "").strip()
    if text.endswith("-"):  # as some ledgers write it
        text = f"-{text[:-1].rstrip()}"
    is_bracketed = text.startswith("(") and text.endswith(")")  # as accountants write a loss
    found = _AMOUNT.fullmatch(text[1:-1].strip() if is_bracketed else text)
    if not found:
        return None
    sign = -1 if is_bracketed or "-" in (found["minus"], found["inner"]) else 1
    if found["after"] == "%":
        return _Amount(found["digits"], sign / 100, found["before"])
    return _Amount(found["digits"], sign, found["before"] + found["after"])


def _decimal_mark(digits: str) -> str | None:
    """Return the mark before a number's fraction, "" if it has none, or None if that is ambiguous, as in `1,234`."""
    if _AMBIGUOUS.fullmatch(digits):
        return None
    last = max(digits.rfind("."), digits.rfind(","))
    return "" if last < 0 or _GROUPED.fullmatch(digits) else digits[last]


@dataclass(frozen=True)
class NumberStyle:
    """How one column writes its numbers."""

    decimal_mark: str = "."
    """It settles `1,234` and `1.234`. Any other number is read by its own form."""
    unit: str = ""
    """The letters that may stand beside a number. A cell with any others is no number."""

    @classmethod
    def of(cls, cells: Collection[str]) -> Self:
        """Find the style of a column's distinct cells."""
        amounts = [amount for amount in map(_amount, cells) if amount]
        units = Counter(amount.unit for amount in amounts).most_common(1)
        marks = Counter(_decimal_mark(amount.digits) for amount in amounts)
        has_comma = marks[","] > marks["."]
        if not marks[","] and not marks["."]:
            # Among whole numbers, such as 950, a point that always has three digits after it groups thousands.
            pointed = [amount.digits for amount in amounts if "." in amount.digits]
            has_comma = marks[""] > 0 and (len(pointed) >= _LEAST_GROUPED or any(n.endswith("0") for n in pointed))
        return cls("," if has_comma else ".", units[0][0] if units else "")

    def read(self, cell: str) -> float:
        """Return a cell's number, or NaN if it holds none.

        Example:
            >>> [NumberStyle().read(cell) for cell in ("$1,234.50", "1.234,5 €", "(12)", "15%", "1,234", "n/a")]
            [1234.5, 1234.5, -12.0, 0.15, 1234.0, nan]
        """
        amount = _amount(cell)
        if amount is None or amount.unit not in ("", self.unit):
            return math.nan
        digits, _, exponent = amount.digits.partition("e")
        mark = _decimal_mark(amount.digits)
        if mark is None:
            mark = self.decimal_mark
        whole, _, fraction = digits.rpartition(mark) if mark and mark in digits else (digits, "", "")
        if whole and not whole.isdecimal():
            grouped = _GROUPED.fullmatch(whole)
            if not grouped or grouped["mark"] == mark:  # as in a date, a version or a telephone number
                return math.nan
            whole = whole.replace(grouped["mark"], "")
        if fraction and not fraction.isdecimal():
            return math.nan
        number = float(f"{whole}.{fraction}e{exponent or 0}") * amount.factor
        return number if abs(number) < _LARGEST else math.nan
