"""Which trial parameters exist, and which of them a model on a task declares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from compalign_ray.models.catalogue import find_model
from compalign_ray.models.entry import Entry
from compalign_ray.models.settings import Parameter, Settings, choice, setting
from compalign_ray.space.task import TaskSpec
from compalign_ray.training.batching import (
    BatchSettings,
    ClassSettings,
    PairSettings,
    PhraseSettings,
    TreeSettings,
    WindowSettings,
)
from compalign_ray.training.trainer import TrainerSettings


@dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    preprocess: str = setting("plain", choice("plain", "thesis", "lemma", "given"))


def _merged(groups: Iterable[type[Settings]]) -> dict[str, Parameter]:
    return {name: parameter for group in groups for name, parameter in group.parameters().items()}


def _task_groups(entry: Entry, task: TaskSpec) -> dict[type[Settings], bool]:
    sequence = not (entry.trees or entry.text_view or entry.parses)
    return {
        TextSettings: True,
        TreeSettings: entry.trees is not None,
        PairSettings: sequence and task.paired and not task.graded,
        WindowSettings: sequence and not (task.paired or task.entities or task.format == "sst"),
        PhraseSettings: task.format == "sst" and not entry.text_view,
        BatchSettings: True,
        ClassSettings: not (task.graded or entry.parses),
        TrainerSettings: True,
    }


def _task_defaults(entry: Entry, task: TaskSpec) -> dict[str, Any]:
    return {
        **({"preprocess": "given"} if task.format == "sst" or entry.parses else {}),
        **({"trees": "given"} if task.has_parses and (entry.trees != "any" or task.format == "natural-logic") else {}),
        **({"head_hidden": 50} if task.format == "sick" else {}),
        **({"head_hidden": 128} if task.format == "natural-logic" else {}),
    }


def declared(model: str, task: TaskSpec) -> dict[str, Parameter]:
    """Every parameter of a trial but `model` and `views`."""
    entry = find_model(model)
    parameters = _merged([*(group for group, used in _task_groups(entry, task).items() if used), *entry.settings])
    defaults = {**_task_defaults(entry, task), **entry.defaults}
    return {name: replace(own, default=defaults.get(name, own.default)) for name, own in parameters.items()}


def known(models: Iterable[str], task: TaskSpec) -> dict[str, Parameter]:
    """Every parameter that any of `models` declares, on this task or another."""
    entries = [find_model(model) for model in models]
    return _merged(group for entry in entries for group in (*_task_groups(entry, task), *entry.settings))
