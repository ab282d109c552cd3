"""CoNLL columns: a token and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from compalign_ray.corpora.readers.conllu import COLUMNS, NO_WORD
from compalign_ray.corpora.readers.tagging.schemes import OUTSIDE, place_and_label
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.readers.text import QUOTED, unquoted

MAX_WORDS = 10_000
"""A longer sentence is surely a file that has lost its blank lines."""
_DOCUMENT_START = "-DOCSTART-"
_UPOS_COLUMN = 4
_TOKEN_HEADINGS = {"token", "tokens", "word", "words", "form", "text"}
_TAG_HEADINGS = re.compile(r"(.*[-_ ])?(tags?|labels?|ner|u?pos|entity)")


@dataclass(frozen=True)
class _Line:
    number: int
    fields: list[str]
    is_indented: bool

    @property
    def may_be_comment(self) -> bool:
        return self.fields[0].startswith("#")


def read_columns(
    lines: Iterable[str], place: str, token_column: int | None = None, tag_column: int | None = None
) -> TaggedFile:
    """Read a file's sentences, with their tags as it has them. Columns count from 1.

    By default the token is the first column, or the second if the first numbers the tokens. The tag is the last,
    but in CoNLL-U it is UPOS.
    """
    file = TaggedFile(place)
    blocks = _blocks(lines)
    plain = [line for block in blocks for line in block if not line.may_be_comment]
    if not plain:
        return file
    ((width, _),) = Counter(len(line.fields) for line in plain).most_common(1)
    _drop_headings(blocks, width)
    blocks = _full_lines(blocks, width, file)
    is_numbered = width > 1 and _is_numbered(blocks)
    if is_numbered:
        blocks = [[line for line in block if not NO_WORD.fullmatch(line.fields[0])] for block in blocks]
    token_column = token_column or 1 + is_numbered
    tag_column = tag_column or (_UPOS_COLUMN if is_numbered and width == COLUMNS else width)
    if max(token_column, tag_column) > width:
        raise file.fault(
            plain[0].number,
            f"the lines have {width} columns, so there is no column {max(token_column, tag_column)}. Name the "
            "token's with `text` (or --text) and the tag's with `label` (or --label), counting from 1.",
        )
    for block in filter(None, blocks):
        if len(block) > MAX_WORDS:
            raise file.fault(
                block[0].number,
                f"the sentence that starts here has {len(block):,} tokens. Put a blank line after each sentence.",
            )
        words = [unquoted(line.fields[token_column - 1]) for line in block]
        tags = [unquoted(line.fields[tag_column - 1]) for line in block] if tag_column != token_column else []
        file.sentences.append(TaggedSentence(block[0].number, words, tags, [line.number for line in block]))
    return file


def _blocks(lines: Iterable[str]) -> list[list[_Line]]:
    """Return the runs of lines that are not blank. Only spaces and tabs part fields, so a token may be U+00A0."""
    blocks: list[list[_Line]] = [[]]
    for number, line in enumerate(lines, start=1):
        text = line.strip(" \t\r\n")
        fields = [field.strip(" ") for field in text.split("\t" if "\t" in text else " ")]
        if len(fields) > 1 and all(map(QUOTED.fullmatch, fields)):  # as a spreadsheet may save every cell
            fields = [field[1:-1].replace('""', '"') for field in fields]
        if any(fields) and fields[0] != _DOCUMENT_START:
            blocks[-1].append(_Line(number, list(filter(None, fields)), line[0] in " \t"))
        elif blocks[-1]:
            blocks.append([])
    return list(filter(None, blocks))


def _drop_headings(blocks: list[list[_Line]], width: int) -> None:
    """Take out the comments above each sentence, and a first line that names the columns.

    A line that starts with # is a token if it is as wide as the others and ends in a tag.
    """
    tags = {line.fields[-1] for block in blocks for line in block if not line.may_be_comment} | {"#", OUTSIDE}

    def is_comment(line: _Line) -> bool:
        if not line.may_be_comment or len(line.fields) != width:
            return line.may_be_comment
        last = line.fields[-1]
        return line.fields[0].partition(" ")[0] == "#" and last not in tags and not place_and_label(last)

    for block in blocks:
        while block and is_comment(block[0]):
            del block[0]
    first = next(filter(None, blocks))
    *before, last = (field.lower() for field in first[0].fields)
    if _TOKEN_HEADINGS & set(before) and _TAG_HEADINGS.fullmatch(last):
        del first[0]


def _full_lines(blocks: list[list[_Line]], width: int, file: TaggedFile) -> list[list[_Line]]:
    """Refuse a line that is wider or narrower than most, but leave out one whose token is a space."""
    spaces = []
    for line in (line for block in blocks for line in block if len(line.fields) != width):
        if not (line.is_indented and len(line.fields) == width - 1):
            raise file.fault(
                line.number,
                f"{' '.join(line.fields)[:60]!r} has {len(line.fields)} of these columns, and most lines have {width}. "
                "Give each token a line with all its columns. If a token holds a space, put tabs between them.",
            )
        spaces.append(line.number)
    file.note(spaces, "{} tokens are only a space, and are left out ({}).")
    return [[line for line in block if len(line.fields) == width] for block in blocks]


def _is_numbered(blocks: list[list[_Line]]) -> bool:
    """Say whether the first column counts the tokens of each sentence."""
    firsts = [[line.fields[0] for line in block if not NO_WORD.fullmatch(line.fields[0])] for block in blocks]
    if not all(first.isdecimal() and len(first) < 10 for block in firsts for first in block):
        return False
    steps = [int(second) - int(first) for block in firsts for first, second in pairwise(block)]
    return 2 * steps.count(1) > len(steps)
