"""The folds of a task under `task.folds`, each as the space of a whole study."""

from dataclasses import replace

from compalign_ray.corpora.task_keys import Limit
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.study import Study

AUTO_FOLDS = 5
AUTO_BUDGET = 600
"""`folds: auto` gives AUTO_FOLDS folds under a budget of this many seconds or more, and otherwise one test split."""


def _with_task(expansion: Expansion, **keys: int | None) -> Expansion:
    space = expansion.space
    return replace(expansion, space=space.model_copy(update={"task": space.task.model_copy(update=keys)}))


def settle_folds(expansion: Expansion, study: Study | None = None) -> Expansion:
    """Replace `folds: auto`. A study keeps what it began with, so that a larger budget extends it."""
    task = expansion.space.task
    if task.folds != "auto":
        return expansion
    if task.test or task.date or task.dev_from == "test":
        return _with_task(expansion, folds=None)
    if before := study and study.description():
        return _with_task(expansion, folds=before["space"]["task"].get("folds"))
    return _with_task(expansion, folds=AUTO_FOLDS if (expansion.space.budget or 0) >= AUTO_BUDGET else None)


def folds_to_run(expansion: Expansion) -> int:
    """Return the number of folds that a run takes, or 0 if it is a single study."""
    task = expansion.space.task
    return task.folds if isinstance(task.folds, int) and task.fold is None else 0


def one_fold(expansion: Expansion, number: int) -> Expansion:
    return _with_task(expansion, fold=number)


def folds_with_all_words(expansion: Expansion) -> list[Expansion]:
    """Return enough of a task's folds to have all its words. The first has every row, unless a limit draws some."""
    count = folds_to_run(expansion)
    if expansion.space.task.limit == Limit():
        count = min(count, 1)
    return [one_fold(expansion, number) for number in range(1, count + 1)] or [expansion]
