"""What every reader of tagged tokens gives."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from compalign_ray.corpora.tables.table import lines_text
from compalign_ray.errors import InputError


@dataclass
class TaggedSentence:
    line: int
    """The line on which it starts."""
    words: list[str]
    label: list[Any]
    """A tag for each word. For semantic roles, a dict for each predicate, with its `predicate` and its `tags`."""
    word_lines: list[int] = field(default_factory=list)
    """Each word's line, where the file has a line for each."""

    def line_of(self, word: int) -> int:
        return self.word_lines[word] if self.word_lines else self.line


@dataclass
class TaggedFile:
    place: str
    """What messages call the file."""
    sentences: list[TaggedSentence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, lines: list[int], what: str) -> None:
        """Tell the user of some lines, if there are any. `what` has {} for their count and their first few."""
        if lines:
            count = f"{len(lines):,}, on " if len(lines) > 1 else ""
            self.notes.append(f"{PurePath(self.place).name}: {what.format(count + lines_text(sorted(set(lines))))}")

    def fault(self, line: int, message: str) -> InputError:
        return InputError(f"{self.place}, line {line}: {message}")
