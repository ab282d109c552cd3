"""CoNLL columns: a token and its tags on each line, and a blank line after each sentence."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from compalign_ray.corpora.readers.conllu import COLUMNS, NO_WORD
from compalign_ray.corpora.readers.tagging.headings import AS_ABOVE, Header, mostly_repeats
from compalign_ray.corpora.readers.tagging.schemes import OUTSIDE, place_and_label
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.readers.text import QUOTED, unquoted

MAX_WORDS = 10_000
"""A longer sentence is surely a file that has lost its blank lines."""
_DOCUMENT_START = "-DOCSTART-"
_UPOS_COLUMN = 4


@dataclass(frozen=True)
class _Line:
    number: int
    fields: list[str]
    is_indented: bool

    @property
    def text(self) -> str:
        return " ".join(self.fields).replace(AS_ABOVE, "").strip()

    @property
    def may_be_comment(self) -> bool:
        return self.fields[0].startswith("#")


def read_columns(
    lines: Iterable[str], place: str, token_column: int | None = None, tag_column: int | None = None
) -> TaggedFile:
    """Read a file's sentences, with their tags as it has them. Columns count from 1.

    By default a header says which they are. Without one, the token is the first column, or the second if the first
    numbers the tokens or the sentences. The tag is then the last, but in CoNLL-U it is UPOS.
    """
    file = TaggedFile(place)
    header, lines = without_header(lines)
    blocks = _blocks(lines)
    plain = [line for block in blocks for line in block if not line.may_be_comment]
    if not plain:
        return file
    ((width, count),) = Counter(len(line.fields) for line in plain).most_common(1)
    if 2 * count < len(plain) or plain[0].fields[0].startswith(('{"', '[{"')):
        raise file.fault(
            plain[0].number,
            "this file is read as CoNLL, and does not have its form. Give a token, a tab and its tag on each line.",
        )
    _drop_comments(blocks, width)
    blocks = _full_lines(blocks, width, file)
    is_numbered = width > 1 and _is_numbered(blocks)
    if is_numbered:
        blocks = [[line for line in block if not NO_WORD.fullmatch(line.fields[0])] for block in blocks]
    if header:
        token_column = token_column or 1 + header.token_place
        tag_column = tag_column or 1 + header.tag_place
    token_column = token_column or 1 + (is_numbered or (width > 2 and _is_id(blocks, 0)))
    tag_column = tag_column or (_UPOS_COLUMN if is_numbered and width == COLUMNS else width)
    if max(token_column, tag_column) > width:
        raise file.fault(
            plain[0].number,
            f"the lines have {width} columns, so there is no column {max(token_column, tag_column)}. Name the "
            "token's with `text` (or --text) and the tag's with `label` (or --label), counting from 1.",
        )
    if len(blocks) == 1:
        places = (header and header.sentence_places) or list(range(token_column - 1))
        places = [place for place in places if place != tag_column - 1 and place < width and _is_id(blocks, place)]
        blocks = _parted_by_ids(blocks[0], places)
    for block in filter(None, blocks):
        if len(block) > MAX_WORDS:
            raise file.fault(
                block[0].number,
                f"the sentence that starts here has {len(block):,} tokens. Put a blank line after each sentence.",
            )
        words = [_token(line.fields[token_column - 1]) for line in block]
        tags = [_token(line.fields[tag_column - 1]) for line in block] if tag_column != token_column else []
        file.sentences.append(TaggedSentence(block[0].number, words, tags, [line.number for line in block]))
    return file


def without_header(lines: Iterable[str]) -> tuple[Header | None, list[str]]:
    """Return the file's header, if it has one, and its lines as CoNLL has them, with a blank one for the header."""
    lines = list(lines)
    for number, line in enumerate(lines):
        if line.strip() and not line.startswith("#"):
            if header := Header.of(line):
                return header, [""] * (number + 1) + [header.with_tabs(row) for row in lines[number + 1 :]]
            break
    return None, lines


def _token(cell: str) -> str:
    """A spreadsheet also puts quotes round a cell that holds a comma or a semicolon."""
    if '""' not in cell and QUOTED.fullmatch(cell) and set(",;") & set(cell):
        return cell[1:-1]
    return unquoted(cell)


def _is_id(blocks: list[list[_Line]], place: int) -> bool:
    return mostly_repeats([[line.fields[place] for line in block] for block in blocks])


def _parted_by_ids(lines: list[_Line], places: list[int]) -> list[list[_Line]]:
    """Start a sentence wherever one of these columns changes."""
    blocks: list[list[_Line]] = [[]]
    ids: dict[int, str] = {}
    for line in lines:
        named = {place: line.fields[place] for place in places if line.fields[place] != AS_ABOVE}
        if not named.items() <= ids.items():
            blocks.append([])
        ids |= named
        blocks[-1].append(line)
    return blocks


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


def _drop_comments(blocks: list[list[_Line]], width: int) -> None:
    """Take out the comments above each sentence.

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


def _full_lines(blocks: list[list[_Line]], width: int, file: TaggedFile) -> list[list[_Line]]:
    """Refuse a line that is wider or narrower than most, but leave out one whose token is a space."""
    spaces = []
    for line in (line for block in blocks for line in block if len(line.fields) != width):
        if not (line.is_indented and len(line.fields) == width - 1):
            raise file.fault(
                line.number,
                f"{line.text[:60]!r} has {len(line.fields)} of these columns, and most lines have {width}. "
                "Give each token a line with all its columns. If a token holds a space, put tabs between them.",
            )
        spaces.append(line.number)
    file.note(spaces, "Tokens that are only a space are left out ({}).")
    return [[line for line in block if len(line.fields) == width] for block in blocks]


def _is_numbered(blocks: list[list[_Line]]) -> bool:
    """Say whether the first column counts the tokens of each sentence."""
    firsts = [[line.fields[0] for line in block if not NO_WORD.fullmatch(line.fields[0])] for block in blocks]
    if not all(first.isdecimal() and len(first) < 10 for block in firsts for first in block):
        return False
    steps = [int(second) - int(first) for block in firsts for first, second in pairwise(block)]
    return 2 * steps.count(1) > len(steps)
