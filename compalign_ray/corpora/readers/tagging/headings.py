"""A table with a row for each token, as pandas or a spreadsheet saves it. Its first line names the columns."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

_TOKEN_HEADINGS = {"token", "tokens", "word", "words", "form", "text"}
_TAG_HEADINGS = re.compile(r"(.*[-_ ])?(tags?|labels?|ner|u?pos|entity)")
_SENTENCE_HEADINGS = re.compile(r"sent(ence)?([-_ ]?(id|idx|index|no|num|number|#))?")
AS_ABOVE = "\0"
"""Stands for an empty cell beside the token and the tag. Some tables name a sentence only in its first row."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    """In lower case."""

    @classmethod
    def of(cls, line: str) -> Self | None:
        """Return the header that a line is, or None if it does not name a token and a tag."""
        for delimiter in "\t,; ":
            names = [name.strip('" ') for name in line.strip(" \r\n").lower().split(delimiter)]
            names = list(filter(None, names)) if delimiter == " " else names
            if _TOKEN_HEADINGS & set(names) and any(map(_TAG_HEADINGS.fullmatch, names)):
                return cls(delimiter, names)
        return None

    @cached_property
    def token_place(self) -> int:
        """The place of the token's column, from 0. Beside `word`, a column `text` holds the whole sentence."""
        places = [place for place, name in enumerate(self.names) if name in _TOKEN_HEADINGS]
        return min(places, key=lambda place: self.names[place] == "text")

    @cached_property
    def tag_place(self) -> int:
        """The place of the last column that is named as tags are."""
        return max(place for place, name in enumerate(self.names) if _TAG_HEADINGS.fullmatch(name))

    @cached_property
    def sentence_places(self) -> list[int]:
        """The places of the columns that are named for sentences."""
        return [place for place, name in enumerate(self.names) if _SENTENCE_HEADINGS.fullmatch(name)]

    def with_tabs(self, line: str) -> str:
        """Return one of the table's rows as a line of CoNLL."""
        if self.delimiter == " " or len(line) > csv.field_size_limit():
            return line
        line = line.rstrip("\r\n")
        cells = line.split("\t") if self.delimiter == "\t" else next(csv.reader([line], delimiter=self.delimiter))
        read = (self.token_place, self.tag_place)
        if "".join(cells).strip():
            cells = [cell if cell or place in read else AS_ABOVE for place, cell in enumerate(cells)]
        return "\t".join(cells)


def mostly_repeats(runs: Sequence[Sequence[str]]) -> bool:
    """Say whether most cells of a column are as the one above them, as a sentence's id is and no token."""
    same = [second in (first, AS_ABOVE) for cells in runs for first, second in pairwise(cells)]
    return 2 * sum(same) > len(same) > 1
