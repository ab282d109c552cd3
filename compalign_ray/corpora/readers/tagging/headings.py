"""A table with a row for each token, as pandas or a spreadsheet saves it. Its first line names the columns."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

_TOKEN_HEADINGS = {"token", "tokens", "word", "words", "form", "text"}
_TAG_HEADINGS = re.compile(r"(.*[-_ ])?(tags?|labels?|ner|u?pos|entity)")
AS_ABOVE = "\0"
"""Stands for an empty cell before the token. Some tables name a sentence only in its first row."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    """In lower case. The last is the tag's."""

    @classmethod
    def of(cls, line: str) -> Self | None:
        """Return the header that a line is, or None if it does not name a token and then a tag."""
        for delimiter in "\t,; ":
            names = [name.strip('" ') for name in line.strip(" \r\n").lower().split(delimiter)]
            names = list(filter(None, names)) if delimiter == " " else names
            if _TOKEN_HEADINGS & set(names[:-1]) and _TAG_HEADINGS.fullmatch(names[-1]):
                return cls(delimiter, names)
        return None

    @property
    def token_place(self) -> int:
        """The place of the token's column, from 0. Beside `word`, a column `text` holds the whole sentence."""
        places = [place for place, name in enumerate(self.names[:-1]) if name in _TOKEN_HEADINGS]
        return min(places, key=lambda place: self.names[place] == "text")

    @property
    def names_sentences(self) -> bool:
        return any(name.startswith("sent") for name in self.names[: self.token_place])

    def with_tabs(self, line: str) -> str:
        """Return one of the table's rows as a line of CoNLL."""
        if self.delimiter == " " or len(line) > csv.field_size_limit():
            return line
        line = line.rstrip("\r\n")
        cells = line.split("\t") if self.delimiter == "\t" else next(csv.reader([line], delimiter=self.delimiter))
        before, rest = cells[: self.token_place], cells[self.token_place :]
        if "".join(rest).strip():
            before = [cell or AS_ABOVE for cell in before]
        return "\t".join([*before, *rest])


def mostly_repeats(runs: Sequence[Sequence[str]]) -> bool:
    """Say whether most cells of a column are as the one above them, as a sentence's id is and no token."""
    same = [second in (first, AS_ABOVE) for cells in runs for first, second in pairwise(cells)]
    return 2 * sum(same) > len(same) > 1
