"""Which parameters a model on a task has, and who owns each."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from compalign_ray.corpora.task import TaskSpec
from compalign_ray.models.entry import Entry
from compalign_ray.models.finding import find_model
from compalign_ray.models.noise_scales import SCALES, scalable, scale_parameter, with_scale_apart
from compalign_ray.models.own.importing import own_names_in
from compalign_ray.models.own.parts import PARTS, OwnPart, own_parts
from compalign_ray.models.recipe import COMMON
from compalign_ray.models.settings import Check, Parameter, Params, Settings
from compalign_ray.models.taggers.output import CrfSettings
from compalign_ray.section import SpaceFault
from compalign_ray.space.best_known import best_known
from compalign_ray.space.schema import Space
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.tasks.settings import PairSettings, PhraseSettings, TextSettings, TreeSettings, WindowSettings
from compalign_ray.training.setup import LEARNERS


def _merged(groups: Iterable[type[Settings]]) -> dict[str, Parameter]:
    return {name: parameter for group in groups for name, parameter in group.parameters().items()}


def _framework_groups(entry: Entry, task: TaskSpec) -> list[type[Settings]]:
    """Return the groups that the task and the learner offer this model."""
    sequences = not entry.trees and not entry.inputs.whole_texts
    suits: dict[type[Settings], bool] = {
        CrfSettings: bool(entry.inputs.views),  # the baseline has none, and is always a CRF
        TreeSettings: entry.trees is not None,
        PairSettings: sequences and task.paired,
        WindowSettings: sequences and not task.paired and not task.reader.labelled_phrases,
        PhraseSettings: task.reader.labelled_phrases and not entry.inputs.whole_texts,
    }
    groups: list[type[Settings]] = [TextSettings, TreeSettings]
    groups += [*task.kind.settings, *LEARNERS[entry.learner].parameter_groups]
    # Where the model has taken one of a group's names for itself, the group is not offered.
    taken = entry.parameters().keys() - COMMON
    return [group for group in groups if suits.get(group, True) and not group.parameters().keys() & taken]


def _both(first: Check, second: Check) -> Check:
    return lambda value: second(first(value))


def declared(model: str, task: TaskSpec) -> dict[str, Parameter]:
    """Return every parameter of the model's trials but `model` and `views`."""
    entry = find_model(model)
    parameters = _merged(_framework_groups(entry, task))
    defaults: dict[str, Any] = {
        "trees": task.reader.default_trees(task, binary=entry.trees != "any"),
        **task.reader.defaults,
    }
    if "trees" not in parameters:
        del defaults["trees"]
    for name, parameter in entry.parameters().items():
        shared = parameters.get(name)
        parameters[name] = replace(parameter, check=_both(parameter.check, shared.check)) if shared else parameter
    defaults |= {**entry.defaults, **best_known(model, task)}
    return {
        name: replace(parameter, default=defaults.get(name, parameter.default))
        for name, parameter in parameters.items()
    }


def known(models: Iterable[str]) -> dict[str, Parameter]:
    """Return every parameter that the framework or any of `models` has, on any task."""
    groups: list[type[Settings]] = [TextSettings, TreeSettings]
    groups += [group for kind in KINDS.values() for group in kind.settings]
    groups += [group for learner in LEARNERS.values() for group in learner.parameter_groups]
    groups += [group for model in models for group in find_model(model).settings]
    return {scale: scale_parameter(noise) for noise, scale in SCALES.items()} | _merged(groups)


class SpaceParameters:
    """The parameters of a space's trials: their model's, the scales that the space names, and their own parts'."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.of_model = cache(self._of_model)

    def _of_model(self, model: str) -> dict[str, Parameter]:
        parameters = declared(model, self.space.task)
        for noise in scalable(parameters):
            if self.space.given(SCALES[noise]):
                parameters |= with_scale_apart(noise, parameters[noise])
        return parameters

    def of_trial(self, given: Params) -> dict[str, Parameter]:
        """Return the parameters of the trial for which the space gives these values."""
        parameters = self.of_model(given["model"])
        for part in own_parts(given):
            if part.KEY in parameters:
                parameters = parameters | part.parameters()
        return parameters


def named_parts(space: Space) -> dict[str, OwnPart]:
    """Import the fusions and noises of the user's own that the space names. Raises SpaceFault."""
    parts: dict[str, OwnPart] = {}
    for kind in PARTS:
        for where, given in space.given(kind.KEY).items():
            try:
                parts |= {name: kind.find(name) for name in own_names_in(given)}
            except ValueError as error:
                raise SpaceFault(where, str(error)) from None
    return parts
