"""Whether the data of `init` are tagged tokens, and what a study would read in them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import pyarrow.compute as pc

from compalign_ray.corpora.languages import ENGLISH, detect
from compalign_ray.corpora.readers.formats import FORMATS
from compalign_ray.corpora.readers.tagging.formats import TaggedFormat
from compalign_ray.corpora.readers.tagging.recognising import SAMPLED_LINES, column_format, holds_spans, is_json
from compalign_ray.corpora.readers.tagging.records import file_lines
from compalign_ray.corpora.readers.tagging.universal import PARTS_OF_SPEECH
from compalign_ray.corpora.rows import read_rows
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import explained, is_collection, members
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.progress import SILENT

_LISTED_LABELS = 6


def tagged_keys(path: Path, given: Mapping[str, Any]) -> dict[str, str] | None:
    """Return the `format`, and any `target`, of a file or a folder of tagged tokens. Return None for a table.

    `given` has the keys that the user set.
    """
    if given.get("target") in FORMATS["table"].kinds or given.get("features") or given.get("text2"):
        return None
    with suppress(InputError), explained(path):  # a table's reader has the same to say about an unreadable file
        names = _training_files(path) if is_collection(path) else None
        for member in members(path):
            if names is None or member.name in names:
                lines = file_lines(member.stream, member.place, given.get("encoding", "utf-8"))
                return _keys_of(member.place, list(islice(lines, SAMPLED_LINES)), lines, given)
    return None


def _training_files(path: Path) -> set[str]:
    formats = (cast(TaggedFormat, FORMATS[name]) for name in ("propositions", "conll", "spans"))
    found = ({name for name, (split, _) in it.files_in(path).items() if split == "train"} for it in formats)
    return next(filter(None, found), set())


def _keys_of(place: str, start: list[str], rest: Iterator[str], given: Mapping[str, Any]) -> dict[str, str] | None:
    is_asked = given.get("target") in FORMATS["conll"].kinds
    if is_json(start):
        text, label = (keys[0] if isinstance(keys, list) else keys for keys in map(given.get, ("text", "label")))
        return {"format": "spans"} if is_asked or holds_spans(chain(start, rest), text, label) else None
    name = column_format(place, start)
    if name is None:
        return {"format": "conll"} if is_asked else None
    if name != "conll" and given.keys() & {"text", "label"}:
        return {"format": "conll"}
    if name == "conllu" or (name == "propositions" and given.get("target") in PARTS_OF_SPEECH):
        return {"format": "conllu", "target": PARTS_OF_SPEECH[0]}
    return {"format": name}


@dataclass(frozen=True)
class TaggedSummary:
    task: TaskSpec
    sentences: int
    """Like the other counts, this is of the training files."""
    words: int
    labels: Counter[str]
    """How many spans have each label, or how many tokens each plain tag."""
    language: str
    notes: list[str]

    @classmethod
    def of(cls, task: TaskSpec) -> "TaggedSummary":
        """Read the task's files as `run` will, and refuse what it would refuse in them."""
        rows, notes = read_rows(task, 0, SILENT)
        train = rows.filter(pc.field("split") == "train")
        task.reader.classes(task, train)  # which refuses a corpus with only one
        language = task.language
        if "language" not in task.model_fields_set and (found := detect(train["text"])).code != ENGLISH:
            language = found.code
            notes.append(f"The text looks like {found.name}. If that is wrong, pass --language.")
        words = pc.sum(pc.list_value_length(train["words"])).as_py()
        return cls(task, len(train), words, task.kind.tally(train["label"].to_pylist()), language, notes)

    def sentence(self) -> str:
        tagging = cast(Tagging, self.task.kind.tagging)
        listed = ", ".join(label for label, _ in self.labels.most_common(_LISTED_LABELS))
        listed += " and more" if len(self.labels) > _LISTED_LABELS else ""
        what = f"{len(self.labels)} tags"
        if tagging.spans:
            what = f"{self.labels.total():,} {'roles' if tagging.predicates else 'spans'} of {len(self.labels)} kinds"
        sentences = f"{self.sentences:,} sentence{'s' * (self.sentences > 1)}"
        return (
            f"The task is to tag tokens: {sentences}, {self.words:,} tokens, {what} ({listed}). "
            f"The score is {self.task.metric}."
        )
