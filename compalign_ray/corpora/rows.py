"""The rows of all a task's files, before any split is drawn."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora.copies import skeleton
from compalign_ray.corpora.features.columns import feature_columns
from compalign_ray.corpora.rare_classes import without_rare_classes
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tracing import place_of, repeated_ids
from compalign_ray.progress import Reporter

COPY = "copy"
"""This column has one number for the examples that some model would read as the same. It decides their split."""


def text_columns(rows: pa.Table) -> list[str]:
    return [name for name in ("text", "text2") if name in rows.column_names]


def contents(rows: pa.Table) -> list[tuple[str, ...]]:
    """Return all that a model reads of each row."""
    return list(zip(*(rows[name].to_pylist() for name in text_columns(rows) + feature_columns(rows)), strict=True))


def read_rows(task: TaskSpec, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
    """Return the rows of all the task's files, each with its `split` and its COPY, and the notes for the user."""
    rows, notes = task.reader.read(task, seed, reporter)
    rows, further_notes = settled_rows(rows, task)
    return rows, notes + further_notes


def settled_rows(rows: pa.Table, task: TaskSpec) -> tuple[pa.Table, list[str]]:
    """Leave out the rare classes of a reader's rows, settle their Unicode, and add the column COPY."""
    rows, notes = without_rare_classes(rows, task)
    for position, name in enumerate(rows.column_names):
        if name in ("text", "text2", "parse", "parse2", "words"):
            rows = rows.set_column(position, name, _normalised(rows[name], task))
    rows = rows.append_column(COPY, pa.array(map(_copy_number, _skeletons(rows)), pa.int64()))
    return rows, [*notes, *repeated_ids(rows), *_conflicts(rows, task)]


def _skeletons(rows: pa.Table) -> Iterator[tuple[str, ...]]:
    """Yield what each row shares with its copies, whatever their features. A row that has only those has no copy."""
    texts = len(text_columns(rows))
    seen: Counter[tuple[str, ...]] = Counter()
    for cells in contents(rows):
        if len(cells) == texts or any(map(str.strip, cells[:texts])):
            yield tuple(map(skeleton, cells[:texts]))
        else:
            seen[cells] += 1
            yield (*cells, str(seen[cells]))


def _copy_number(skeletons: tuple[str, ...]) -> int:
    """Unlike Python's own hash, this is the same in every process."""
    content = "\t".join(skeletons).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def _normalised(column: pa.ChunkedArray, task: TaskSpec) -> pa.ChunkedArray | pa.Array:
    """Put a column of texts, or of lists of words, in the task's form of Unicode."""
    normalised = task.rules.normalised
    if pa.types.is_nested(column.type):
        return pa.array([list(map(normalised, words)) for words in column.to_pylist()], column.type)
    if pc.all(pc.string_is_ascii(column)).as_py():
        return column
    return pa.array([text and normalised(text) for text in column.to_pylist()], column.type)


def _conflicts(rows: pa.Table, task: TaskSpec) -> list[str]:
    """Warn of the texts that stand with different labels, though they differ at most in case and spacing."""
    _, numbers, counts = np.unique(rows[COPY].to_numpy(), return_inverse=True, return_counts=True)
    repeated = rows.filter(counts[numbers] > 1)
    labels = repeated["label"].to_pylist()
    copies = defaultdict(list)
    for row, texts in enumerate(contents(repeated)):
        copies[" ‖ ".join(" ".join(text.casefold().split()) for text in texts)].append(row)
    conflicts = {text: found for text, found in copies.items() if any(labels[row] != labels[found[0]] for row in found)}
    if not conflicts or not task.kind.predicts_labels:
        return []
    text, (first, *others) = next(iter(conflicts.items()))
    other = next(row for row in others if labels[row] != labels[first])
    count = sum(map(len, conflicts.values()))
    subject = "1 text stands" if len(conflicts) == 1 else f"{len(conflicts):,} texts stand"
    return [
        f"{subject} more than once with different labels, in {count:,} rows: {text[:60]!r} has "
        f"{labels[first]!r}{place_of(repeated, first)} and {labels[other]!r}{place_of(repeated, other)}. "
        "No model can get them all right, so give each text one answer."
    ]
