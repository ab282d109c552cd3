"""The language of a table whose space names none."""

from dataclasses import replace
from itertools import islice
from typing import Any

from compalign_ray.corpora.languages import detect, sample_of, script_misfit
from compalign_ray.corpora.readers.table_rows import open_task_table, text_positions
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import SILENT
from compalign_ray.space.expansion import Expansion, expand

SAMPLED_ROWS = 5000


def with_guessed_language(expansion: Expansion) -> Expansion:
    """Return the space with the language of its first training rows, if the tokeniser of English cannot read them."""
    task = expansion.space.task
    if task.train is None or task.reader.own_tokens or "language" in task.model_fields_set:
        return expansion
    table = open_task_table(fetch(task.train_files[0], SILENT), task)
    columns = text_positions(table, task)
    sample = sample_of([row[column] for _, row in islice(table.rows(), SAMPLED_ROWS) for column in columns])
    if not sample or not script_misfit(task.language, sample):
        return expansion
    found = detect(sample)
    guessed = with_task_keys(expansion, language=found.code)
    note = f"The text looks like {found.name}, so the language is {found.code}. If that is wrong, set task.language."
    return replace(guessed, notes=[*guessed.notes, note])


def with_task_keys(expansion: Expansion, **keys: Any) -> Expansion:
    """Return the space with other values for some keys of its task, on which its trials may depend."""
    space = expansion.space
    if all(getattr(space.task, key) == value for key, value in keys.items()):
        return expansion
    return expand(space.model_copy(update={"task": space.task.model_copy(update=keys)}))
