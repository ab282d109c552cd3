"""Draw the splits that a task's files do not give, by the task's rule."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from compalign_ray.corpora import stable_splits
from compalign_ray.corpora.date_splits import earlier_halves, latest_parts
from compalign_ray.corpora.folds import UNTESTED, Folds, assign_folds, draw_folds
from compalign_ray.corpora.readers.table_rows import DATE
from compalign_ray.corpora.rows import COPY, contents
from compalign_ray.corpora.splitting import hold_out, related, stratified
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.identity import seed_for

HELD_OUT = 0.1
"""The share of the training file that becomes dev, and again test, where the task has none."""
_LEAST_SPARED = 10
"""The fewest rows of a dev or test split that has only some of the classes, because all are small."""


def draw_fold(splits: dict[str, pa.Table], task: TaskSpec, count: int, seed: int, block: str) -> list[str]:
    """Make one fold the test split, the first unless `task.fold` names another, and return the notes for the user."""
    rows = splits["train"]
    folds = _folds(rows, task, count, seed)
    if not _fills(folds.of_row, count):
        raise InputError(
            f"{task.source} has too few distinct rows or groups of each class to make {count} folds. "
            "Lower task.folds, or remove it."
        )
    names = folds.split_names((task.fold or 1) - 1)
    if len(splits["dev"]):
        names[names == "dev"] = "train"
    order = np.argsort(folds.blocks, kind="stable")
    rows = rows.append_column(block, pa.array(folds.blocks)).take(order)
    for name in np.unique(names).tolist():
        splits[name] = rows.filter(names[order] == name)
    if untested := int((folds.of_row == UNTESTED).sum()):
        return [f"{untested:,} rows are never tested, since they or their groups have a class that no other fold has."]
    return []


def inner_folds(rows: pa.Table, task: TaskSpec, count: int, seed: int) -> np.ndarray | None:
    """Return each training row's fold, unless there are too few distinct rows or groups to fill every fold."""
    rng = _generator(seed, "inner folds")
    folds = assign_folds(_strata(rows, task), _groups(rows, task), _classes_by_row(rows, task), count, rng)
    return folds if _fills(folds, count) else None


def subsample(rows: pa.Table, task: TaskSpec, count: int, seed: int, split: str) -> pa.Table:
    return rows.filter(stratified(_strata(rows, task), count, _generator(seed, f"limit {split}")))


def draw_missing_splits(splits: dict[str, pa.Table], task: TaskSpec, seed: int) -> list[str]:
    """Move rows into test and dev where the files gave none, and return the notes for the user."""
    notes = _split_by_date(splits, task) if task.date else []
    draws_test = not len(splits["test"])
    for name, parent in (("test", "train"), ("dev", task.dev_from)):
        if len(splits[name]):
            continue
        rows = splits[parent]
        held = _held_out(rows, task, name, parent, seed)
        splits[parent], splits[name] = rows.filter(~held), rows.filter(held)
        if draws_test and not len(splits[name]) and name == "dev" and parent == "train":
            _share_test(splits, task, _generator(seed, "share"))
        if not len(splits[name]):
            other_fix = f"give task.{name}" if name in task.reader.keys else f"a {name} file"
            raise InputError(
                f"{task.source} has too few distinct rows of each class to make a {name} split. Train keeps one row "
                f"of every class, and the copies of a text or the rows of a group count as one. "
                f"Add rows, or {other_fix}."
            )
        if name not in task.reader.usually_lacks:
            notes.append(f"No {name} examples were found among the corpus's files, so a part of {parent} stands in.")
    return notes


def _is_stable(task: TaskSpec) -> bool:
    return task.rules.splitting == "stable" and task.reader.grows


def _held_out(rows: pa.Table, task: TaskSpec, name: str, parent: str, seed: int) -> np.ndarray:
    """Return a mask of the rows of the split `parent` that become the split `name`."""
    share = 0.5 if parent == "test" else HELD_OUT
    if not _is_stable(task):
        return hold_out(_strata(rows, task), _groups(rows, task), share, _generator(seed, name))
    # Whatever decides if a row is tested must not depend on the other rows.
    draw = stable_splits.hold_out_by_content if "test" in (name, parent) else stable_splits.hold_out_by_class
    return draw(_units(rows, task), share, seed_for(seed, name))


def _folds(rows: pa.Table, task: TaskSpec, count: int, seed: int) -> Folds:
    if _is_stable(task):
        folds = stable_splits.deal_folds(_units(rows, task), count, HELD_OUT, seed_for(seed, "folds"))
        if _fills(folds.of_row, count):  # or else there are so few rows or groups that they have to be placed with care
            return folds
    classes = _classes_by_row(rows, task)
    return draw_folds(_strata(rows, task), _groups(rows, task), classes, count, HELD_OUT, _generator(seed, "folds"))


def _fills(folds: np.ndarray, count: int) -> bool:
    return bool(np.isin(np.arange(count), folds).all())


def _split_by_date(splits: dict[str, pa.Table], task: TaskSpec) -> list[str]:
    """Move the latest rows of train into test, and those before them into dev, as far as these are missing."""
    names = [name for name in ("test", "dev") if not len(splits[name]) and (name == "test" or task.dev_from == "train")]
    if not names:
        return []
    rows = splits["train"]
    dates = rows[DATE].fill_null(-np.inf).to_numpy()
    groups = _groups(rows, task)
    parts = latest_parts(dates, groups, len(names), HELD_OUT)
    needed = (parts > 0) & earlier_halves(dates, groups, _classes_by_row(rows, task))
    parts[needed] = 0
    spans = []
    for part, name in enumerate(names, start=1):
        if not (parts == part).any():
            raise InputError(
                f"{task.source}: the dates in {task.date!r} leave no rows for a {name} split. Rows of one date stay "
                "together, a group counts from its first row, and train keeps the earlier half of every class. "
                f"Name a column with finer dates, give task.{name}, or remove task.date."
            )
        splits[name] = rows.filter(parts == part)
        first = datetime.fromtimestamp(dates[parts == part].min(), UTC).date()
        spans.append(f"{name} has {len(splits[name]):,} rows from {first} on")
    splits["train"] = rows.filter(parts == 0)
    notes = [f"By {task.date!r}, {', and '.join(spans)}."]
    if needed.any():
        notes.append(f"{needed.sum():,} rows that are as late stay in train, which keeps the earlier half of a class.")
    return notes


def _share_test(splits: dict[str, pa.Table], task: TaskSpec, rng: np.random.Generator) -> None:
    """Test took the one row that each class can spare. Give it and dev some of those rows, and train the rest."""
    spare = splits["test"]
    wanted = HELD_OUT * (len(splits["train"]) + len(spare))
    if wanted < _LEAST_SPARED:
        return
    groups = np.unique(_groups(spare, task), return_inverse=True)[1]
    turns = rng.permutation(groups.max() + 1)[groups]
    count = min(round(wanted * (groups.max() + 1) / len(spare)), (groups.max() + 1) // 2)
    splits["test"] = spare.filter(turns < count)
    splits["dev"] = spare.filter((count <= turns) & (turns < 2 * count))
    splits["train"] = pa.concat_tables([splits["train"], spare.filter(turns >= 2 * count)])


def _generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(seed_for(seed, purpose))


def _classes_by_row(rows: pa.Table, task: TaskSpec) -> list[list[str]]:
    return [list(task.kind.classes_in([label])) for label in rows["label"].to_pylist()]


def _strata(rows: pa.Table, task: TaskSpec) -> list[str]:
    return task.kind.strata(rows["label"].to_pylist())


def _groups(rows: pa.Table, task: TaskSpec) -> np.ndarray:
    """Number the rows that have to stay in one split: those of a group, and the copies of a text."""
    keys = [contents(rows) if task.rules.splitting == "exact-copies" else rows[COPY].to_pylist()]
    if "group" in rows.column_names:
        keys.append(rows["group"].to_pylist())
    return related(*keys)


def _units(rows: pa.Table, task: TaskSpec) -> list[stable_splits.Unit]:
    groups = rows["group"].to_pylist() if "group" in rows.column_names else [""] * len(rows)
    copies = rows[COPY].to_pylist()
    keys = [f"group {group}" if group else f"text {copy}" for group, copy in zip(groups, copies, strict=True)]
    return stable_splits.units_of(_groups(rows, task), keys, _classes_by_row(rows, task))
