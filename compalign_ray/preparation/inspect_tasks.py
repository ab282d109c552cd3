"""What `inspect data` shows of each task of a space."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from compalign_ray.preparation.inspect_data import describe_data
from compalign_ray.preparation.prepare import prepare, shared_sources
from compalign_ray.preparation.split_inputs import SplitInputs
from compalign_ray.progress import Reporter
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.language import with_guessed_language
from compalign_ray.space.task_set import each_task


def describe_tasks(tasks: Mapping[str, Expansion], reporter: Reporter) -> dict[str, dict[str, Any]]:
    tasks = each_task(tasks, with_guessed_language)
    inputs = partial(SplitInputs, sources=shared_sources({name: [task] for name, task in tasks.items()}, reporter))
    return each_task(tasks, lambda task: describe_data(prepare(task, reporter, parse=False, inputs=inputs)))
