"""How a model presents itself to the catalogue."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from compalign_ray.models.base import Model
from compalign_ray.models.context import Context
from compalign_ray.models.inputs import WORD_VECTORS, Inputs
from compalign_ray.models.settings import Parameter, Params, Settings

__all__ = ["Context", "Entry"]

LOGITS = "logits"
ARCS = "dependencies"
SPANS = "brackets"
TAGS = "tags"


@dataclass(frozen=True)
class Entry:
    """All that the framework knows of a model before it is built."""

    build: Callable[[Context], Model]
    settings: tuple[type[Settings], ...]
    """The groups of parameters that the model owns. A parameter that nothing owns is dropped from its trials."""
    revision: int = 1
    """Part of each trial's id. Raise it when the same parameters would give other numbers."""
    _: KW_ONLY
    defaults: Params = field(default_factory=dict)
    """The model's own defaults, for its parameters or for the trainer's."""
    trees: Literal["binary", "categorised", "any"] | None = None
    """The trees that it needs in `Texts.trees`: binary ones, those with categories, or those of any branching."""
    inputs: Inputs = WORD_VECTORS
    output: str = LOGITS
    """What `predict` gives. The model suits each kind of task that scores this output."""
    other_builds: Mapping[str, Callable[[Context], Model]] = field(default_factory=dict)
    """For each further output that the model can give, what builds it in place of `build`."""
    learner: str = "trainer"
    """The name of the learner that fits it."""
    deterministic: bool = False
    """Whether every seed gives the same model, so that one confirm run is enough."""
    ranges: Params | None = None
    """What to search if a space does not say, spelled as in `search`. None is `lr` and the dropouts."""
    uses_gpu: bool = True
    """Whether a GPU makes it faster. If not, `gpu: auto` gives it none."""
    needs_classes: bool = False
    """Whether it suits only a task in which each example has exactly one class."""

    @property
    def builds(self) -> dict[str, Callable[[Context], Model]]:
        """What builds the model, for each output that it can give."""
        return {self.output: self.build, **self.other_builds}

    def parameters(self) -> dict[str, Parameter]:
        """Return the parameters that the model owns."""
        return {name: parameter for group in self.settings for name, parameter in group.parameters().items()}

    def owns(self, group: type[Settings]) -> bool:
        return any(issubclass(declared, group) for declared in self.settings)
