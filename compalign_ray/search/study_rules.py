"""A study goes on by the rules and in the language that it began with."""

from compalign_ray.corpora.rules import Rules
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.language import with_guessed_language, with_task_keys
from compalign_ray.store.study import Study


def with_study_rules(expansion: Expansion, study: Study) -> Expansion:
    """Return the space with the study's language and `task.rules`, as far as it does not set them itself."""
    description = study.description()
    if description is None:
        return with_guessed_language(expansion)
    before, task = description["space"]["task"], expansion.space.task
    rules = Rules(**before["rules"] | task.rules.model_dump(exclude_unset=True))
    language = task.language if "language" in task.model_fields_set else before.get("language", task.language)
    return with_task_keys(expansion, rules=rules, language=language)
