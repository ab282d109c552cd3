"""Leave out the classes that have too few training rows to be both learned and tested."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tracing import place_of
from compalign_ray.errors import InputError, first_few

MIN_CLASS_SIZE = 3
"""By default, a class needs as many rows as there are splits."""
STRAYS = 0.1
"""If smaller classes hold more than this share of the rows, they are the task itself, and by default they stay."""


def without_rare_classes(rows: pa.Table, task: TaskSpec) -> tuple[pa.Table, list[str]]:
    """Return the rows without the rare classes, and a note of them. A row of several labels only loses some."""
    if "min_class_size" not in task.reader.keys:
        return rows, []
    counts = _counts(rows.filter(pc.field("split") == "train"), task)
    least = task.min_class_size or MIN_CLASS_SIZE
    rare = {name: count for name, count in counts.most_common() if count < least}
    if task.min_class_size is None:
        rare = _strays(rare, counts, rows, task)
    if not rare:
        return rows, []
    if len(counts) - len(rare) < 2:
        raise InputError(
            f"{task.source}: task.min_class_size is {least}, and fewer than two classes have so many rows. "
            f"The largest have {', '.join(str(count) for _, count in counts.most_common(3))}. Lower it."
        )
    labels = rows["label"].to_pylist()
    affected = [any(name in rare for name in task.kind.classes_in([label])) for label in labels]
    first = place_of(rows, affected.index(True))
    if task.kind.has_classes:
        rows = rows.filter([not is_rare for is_rare in affected])
    else:
        kept = pa.array([[name for name in label if name not in rare] for label in labels], rows["label"].type)
        rows = rows.set_column(rows.column_names.index("label"), "label", kept)
    listed = first_few(list(map(repr, rare)))
    count = "1 row" if sum(affected) == 1 else f"{sum(affected):,} rows, such as the row"
    return rows, [
        f"Classes with fewer than {least} training rows are left out: {listed}. "
        f"That {'drops' if task.kind.has_classes else 'changes'} {count}{first}. "
        "task.labels can merge them into other classes, and `min_class_size: 1` keeps them."
    ]


def _counts(rows: pa.Table, task: TaskSpec) -> Counter[str]:
    return Counter(task.kind.classes_in(rows["label"].to_pylist()))


def _strays(rare: dict[str, int], counts: Counter[str], rows: pa.Table, task: TaskSpec) -> dict[str, int]:
    """Return the rare classes that go by default. One that a dev or test file asks for stays."""
    if task.rules.rare_classes == "kept" or not task.kind.has_classes:
        return {}
    if sum(rare.values()) > STRAYS * counts.total() or len(counts) - len(rare) < 2:
        return {}
    asked = _counts(rows.filter(pc.field("split") != "train"), task)
    return {name: count for name, count in rare.items() if name not in asked}
