"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from compalign_ray.errors import InputError
from compalign_ray.models.trees.forest import NONE

COLUMNS = 10
NO_WORD = re.compile(r"\d+[-.]\d+")
"""A range such as 1-2, or an empty node such as 8.1."""


@dataclass
class Sentence:
    line: int = 0
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    """Each is UPOS, a space, and XPOS."""
    heads: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """All that it was read from."""

    def tree(self, place: str) -> list[int]:
        """Each word's head, counted from 0, or NONE."""
        numbers = {str(number): number - 1 for number in range(len(self.words) + 1)}
        heads, fault = [numbers.get(head, NONE) for head in self.heads], None
        if odd := [head for head in self.heads if head not in numbers]:
            fault = f"the head {odd[0][:20]!r}, which is not the number of one of its words"
        elif heads.count(NONE) != 1:
            fault = f"{heads.count(NONE)} roots"
        elif len(downwards(heads)) < len(heads):
            fault = "a cycle"
        if fault:
            raise InputError(
                f"{place}, line {self.line}: the sentence that starts here has {fault}. Mend its HEAD column."
            )
        return heads

    def with_arcs(self, heads: Sequence[int], relations: Sequence[str]) -> str:
        """Its own lines, with this tree in place of the one that they had."""
        arcs, rows = zip(heads, relations, strict=True), [line.split("\t") for line in self.lines]
        for row in (row for row in rows if row[0].isdecimal()):
            head, row[7] = next(arcs)
            row[6], row[8] = str(head + 1), "_"
        # An empty node belongs to the enhanced graph, which is gone with the old tree.
        return "".join("\t".join(row) + "\n" for row in rows if row[0].startswith("#") or "." not in row[0]) + "\n"


def finest(tag: str) -> str:
    """XPOS or, where there is none, UPOS."""
    coarse, _, fine = tag.partition(" ")
    return coarse if fine in ("", "_") else fine


def downwards(heads: Sequence[int]) -> list[int]:
    """The words under the first root, each after its head."""
    dependents: list[list[int]] = [[] for _ in range(len(heads) + 1)]
    for word, head in enumerate(heads):
        dependents[head].append(word)
    order = dependents[NONE][:1]
    for word in order:
        order += dependents[word]
    return order


def sentences(lines: Iterable[tuple[int, str]], place: str, *, further_columns: bool = False) -> Iterator[Sentence]:
    """From the lines that are not blank. A sentence ends where the numbers of the lines leave a gap.

    With `further_columns`, a line may have more than ten, which stay in the sentence's `lines`.
    """
    sentence, last = Sentence(), 0
    for number, line in lines:
        fields = [cell.strip(" ") for cell in line.rstrip().split("\t")]
        if sentence.words and number > last + 1:
            yield sentence
            sentence = Sentence()
        sentence.line, last = sentence.line or number, number
        sentence.lines.append("\t".join(fields))
        if line.startswith("#") or NO_WORD.fullmatch(fields[0]):
            continue
        own = fields[:COLUMNS] if further_columns else fields
        if len(own) != COLUMNS or not all(own):
            raise InputError(
                f"{place}, line {number}: give {COLUMNS} columns with tabs between, and _ in an empty one."
            )
        if fields[0] != str(len(sentence.words) + 1):
            raise InputError(
                f"{place}, line {number}: word {len(sentence.words) + 1} is due here, not {fields[0][:20]!r}. "
                "Number each sentence's words from 1, with a blank line between sentences and none inside one."
            )
        sentence.words.append(fields[1])
        sentence.tags.append(f"{fields[3]} {fields[4]}")
        sentence.heads.append(fields[6])
        sentence.relations.append(fields[7])
    if sentence.words:
        yield sentence


def plain_sentence(words: Sequence[str], tags: Sequence[str]) -> Sentence:
    """For words that have no tree yet."""
    lines = [f"# text = {' '.join(words)}"]
    for number, (word, tag) in enumerate(zip(words, tags, strict=True), start=1):
        lines.append("\t".join([str(number), word, "_", *(part or "_" for part in tag.partition(" ")[::2]), *"_____"]))
    return Sentence(words=list(words), tags=list(tags), lines=lines)
