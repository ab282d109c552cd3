"""A run settles its precision before it prepares anything, since trial ids and cached encodings depend on it."""

from dataclasses import replace

from compalign_ray.preparation.precision import choose_precision
from compalign_ray.progress import Reporter
from compalign_ray.search.executor import Executor
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.parts import fold_count, fold_location
from compalign_ray.store.study import Study


def with_study_precision(expansion: Expansion, study: Study, executor: Executor, reporter: Reporter) -> Expansion:
    """Return the space with the precision that all its folds and workers will use. Only a new study asks for cards."""
    before = study.description()
    if fold_count(before):
        before = Study(open_files(fold_location(study.files.location, 1), PATIENT)).description()
    precision = choose_precision(expansion.space, before, lambda: executor.card_precision(expansion, reporter))
    return replace(expansion, space=expansion.space.model_copy(update={"precision": precision}))
