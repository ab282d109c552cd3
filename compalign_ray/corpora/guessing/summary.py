"""What a study would read under some keys, so that `init` can size its space and show the user."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora import spellings
from compalign_ray.corpora.corpus import SPLITS, check_classes, check_labels
from compalign_ray.corpora.guessing.columns import word_count
from compalign_ray.corpora.label_names import are_words
from compalign_ray.corpora.languages import language_notes
from compalign_ray.corpora.rows import settled_rows, text_columns
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tracing import FILE
from compalign_ray.errors import InputError
from compalign_ray.progress import Reporter

FEW_EXAMPLES = 30


@dataclass(frozen=True)
class Summary:
    task: TaskSpec
    rows: int
    """Like the other counts, this is of the training files."""
    classes: Counter[str]
    words: int
    notes: list[str]
    """What `run` will say too."""
    remarks: list[str]
    """What was added to the task."""

    @property
    def uneven(self) -> bool:
        """Whether each row has one class, and some are much commoner than others."""
        return self.task.kind.has_classes and max(self.classes.values()) >= 3 * min(self.classes.values())

    @property
    def has_few_examples(self) -> bool:
        """Whether most of its labels have only a few rows each."""
        return self.task.kind.predicts_labels and median(self.classes.values()) <= FEW_EXAMPLES

    @property
    def names_can_help(self) -> bool:
        """Whether the labels' names are words, and most labels have so few examples that one more counts."""
        return self.has_few_examples and not self.task.paired and are_words(self.classes)

    def sentence(self) -> str:
        task = self.task
        texts = f"text is in {_listed(task.text_parts)}"
        if task.paired:
            texts = f"texts are in {' + '.join(map(repr, task.text_parts))} and {task.text2!r}"
        if task.features:
            texts += f", the feature{'s' if len(task.features) > 1 else ''} in {_listed(task.features)}"
        texts += "," if len(task.columns) > 1 else ""
        if task.kind.has_classes:
            target = f"{len(self.classes)} {'uneven classes' if self.uneven else 'classes'}"
        else:
            target = f"multi-label with {len(self.classes)} labels" if self.classes else "a score for each"
        labels = "label" if isinstance(task.label, str) else "labels"
        columns = ", ".join(map(repr, task.label_columns))
        return f"The {texts} and the {labels} in {columns}: {self.rows:,} rows, {target}, about {self.words:,} words."

    def tracing(self) -> list[str]:
        return [f"Messages and predictions name each row by its {self.task.id!r}."] if self.task.id else []


def _listed(names: list[str]) -> str:
    *others, last = map(repr, names)
    return f"{', '.join(others)} and {last}" if others else last


def summarise(task: TaskSpec, reporter: Reporter) -> Summary:
    """Read the task's files as `run` will, and refuse what it would refuse in them.

    The summary's task merges the labels that differ only in spelling, unless `task` has its own `labels`.
    """
    rows, notes = task.reader.read(task, 0, reporter)
    remarks = []
    if merged := _merged_spellings(rows, task):
        task = task.model_copy(update={"labels": merged})
        rows, notes = task.reader.read(task, 0, reporter)
        listed = ", ".join(f"{spelling!r} as {name!r}" for spelling, name in list(merged.items())[:4])
        listed += " and more" if len(merged) > 4 else ""
        remarks.append(
            f"Labels that differ only in case, spacing, _ or - are merged: {listed}. "
            "To keep one apart, leave it out of task.labels."
        )
    rows, further_notes = settled_rows(rows, task)
    notes += further_notes
    splits = {name: rows.filter(pc.field("split") == name) for name in SPLITS}
    train = splits["train"]
    check_classes(train, task)
    try:
        check_labels(splits, task.reader.classes(task, train), task)
    except InputError as error:  # one of its fixes is a key, which needs the space to have been written
        notes.append(f"`run` will refuse this until it is settled. {error}")
    classes = Counter(task.kind.classes_in(train["label"].to_pylist()))
    words = sum(word_count(text) for name in text_columns(train) for text in train[name].to_pylist())
    notes += language_notes(task.language, train["text"]) + spellings.notes_on(classes)
    return Summary(task, len(train), classes, words, notes, remarks)


def _merged_spellings(rows: pa.Table, task: TaskSpec) -> dict[str, str]:
    """A class takes its commonest spelling in the first file that has it, so that a further file renames none."""
    if "labels" in task.model_fields_set or len(task.label_columns) > 1:
        return {}
    labels = []
    for file in rows[FILE].unique():
        counts = Counter(task.kind.classes_in(rows.filter(pc.field(FILE) == file)["label"].to_pylist()))
        labels += [label for label, _ in counts.most_common()]
    return spellings.merged(labels)
