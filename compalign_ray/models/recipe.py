"""A trial's parameters, divided between the model and the framework."""

from functools import cached_property
from typing import TypeVar

from compalign_ray.identity import view_names
from compalign_ray.models.finding import find_model
from compalign_ray.models.settings import Params, Settings

Group = TypeVar("Group", bound=Settings)

COMMON = frozenset(["preprocess", "batch_size", "lr", "lr_decay", "weight_decay", "clip", "select"])
"""The framework cannot do without these, so it reads them even where a model declares them too."""


class Recipe:
    """The framework reads a trial's parameters only through this, so a model's own `window` or `trees` is its own."""

    def __init__(self, params: Params) -> None:
        self.params = params
        self.entry = find_model(params["model"])
        self.views = view_names(params)

    @property
    def frozen_views(self) -> list[str]:
        """The views whose vectors the trial reads."""
        return [] if self.entry.inputs.fine_tunes else self.views

    @property
    def tuned_encoders(self) -> list[str]:
        """The views whose encoders the trial trains."""
        return self.views if self.entry.inputs.fine_tunes else []

    @cached_property
    def framework(self) -> Params:
        """The parameters that the task and the learner own."""
        owned = self.entry.parameters().keys() - COMMON
        return {name: value for name, value in self.params.items() if name not in owned}

    def pick(self, group: type[Group]) -> Group:
        """Return one of the framework's groups of parameters."""
        return group.pick(self.framework)

    def model_settings(self, group: type[Group]) -> Group | None:
        """Return one of the model's groups, or None if it does not declare it or none of it applies."""
        if self.entry.owns(group) and group.parameters().keys() & self.params.keys():
            return group.pick(self.params)
        return None
