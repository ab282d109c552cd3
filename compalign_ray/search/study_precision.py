"""A run settles its precision before it prepares anything, since trial ids and cached encodings depend on it."""

from collections.abc import Mapping
from dataclasses import replace

from compalign_ray.preparation.precision import choose_precision
from compalign_ray.progress import Reporter
from compalign_ray.search.executor import Executor
from compalign_ray.search.session import Session
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.parts import fold_count


def with_study_precision(
    tasks: Mapping[str, Expansion], session: Session, executor: Executor, reporter: Reporter
) -> dict[str, Expansion]:
    """Return the tasks with the precision that all their folds and workers use. Only a new study asks for cards."""
    before = None
    for name in tasks:
        before = session.part(name).description()
        if fold_count(before):
            before = session.part(name, fold=1).description()
        if before:
            break
    first = next(iter(tasks.values()))
    update = {"precision": choose_precision(first.space, before, lambda: executor.card_precision(first, reporter))}
    return {name: replace(task, space=task.space.model_copy(update=update)) for name, task in tasks.items()}
