"""A study goes on reading and splitting its data by the rules that it began with."""

from dataclasses import replace

from compalign_ray.corpora.rules import Rules
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.study import Study


def with_study_rules(expansion: Expansion, study: Study) -> Expansion:
    """Return the space with the study's value for each key of `task.rules` that it does not set itself."""
    description = study.description()
    if description is None:
        return expansion
    space = expansion.space
    rules = Rules(**description["space"]["task"]["rules"] | space.task.rules.model_dump(exclude_unset=True))
    return replace(expansion, space=space.model_copy(update={"task": space.task.model_copy(update={"rules": rules})}))
