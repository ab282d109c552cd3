"""What a kind of task declares."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compalign_ray.models.entry import LOGITS
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.settings import Settings
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.mixing import Mixing


def class_numbers(values: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[value] for value in values], np.int64)


def no_classes(_values: Sequence[Any]) -> list[str]:
    return []


@dataclass(frozen=True, kw_only=True)
class TaskKind:
    """A corpus format names its kind, and the rest of the product asks the kind."""

    name: str
    metrics: tuple[str, ...]
    """The metrics that can score it, the default first."""
    task: type[Batcher]
    """The class that makes its batches, with their targets and loss, and scores a model's outputs."""
    output: str = LOGITS
    """What a model's entry has to declare as its output."""
    head: type[ClassHead] = ClassHead
    settings: tuple[type[Settings], ...] = ()
    """The groups of parameters that it offers, where they suit the model and the corpus."""
    mixing: Mixing | None = None
    """How its probabilities are calibrated and averaged. Without this, it has no ensemble."""
    tagging: Tagging | None = None
    """What its tags are, if it tags tokens. Its examples then have frames, and its scores count their rows."""
    has_classes: bool = True
    """Whether each example's label is exactly one of the classes."""
    entities: bool = False
    """Whether two entities are marked in each text."""
    targets: Callable[[Sequence[Any], Sequence[str]], np.ndarray] = class_numbers
    """Turns the labels as a corpus has them, and the classes, into the array that is stored with the tokens."""
    classes_in: Callable[[Sequence[Any]], Iterable[str]] = iter
    """Lists the classes that some labels name, with repeats."""
    one_of_each: Callable[[Sequence[str]], list[Any]] = list
    """Gives, for each class, the label of an example that has just that class."""
    strata: Callable[[Sequence[Any]], list[str]] = list
    """Gives each of some labels the group that is kept in proportion when a split is drawn."""
    tally: Callable[[Sequence[Any]], Counter[str]] = Counter
    """Counts some labels, for `inspect data`."""
    rescaled: bool = False
    """Whether its models keep a `Rescaling` with their weights, which the task fits and applies."""
    chosen_on_dev: tuple[str, ...] = ()
    """The names of those of a model's weights that scoring dev sets, and that a refit therefore keeps."""

    @property
    def predicts_labels(self) -> bool:
        """Whether an answer is one label or several, each with a probability, and not a number, tags or a tree."""
        return self.mixing is not None and self.tagging is None and self.classes_in is not no_classes
