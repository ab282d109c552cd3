"""What the driver and a worker tell each other. The driver decides, and the worker makes all of a trial's writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from compalign_ray.store.records import History, Trial


class Decision(Enum):
    CONTINUE = auto()
    PRUNE = auto()
    STOP = auto()
    """The trial has ended, is no longer wanted, or goes back to the queue to wait for its rivals."""
    MAKE_ROOM = auto()
    """Another trial takes its place in the pack, while it finishes its writes."""


@dataclass(frozen=True)
class Assignment:
    """One trial, as the driver hands it to a worker."""

    number: int
    """Names this handing out. A trial that is handed out again gets another number."""
    search: int
    """Which of the run's searches the trial belongs to."""
    trial: Trial
    run_name: str
    """The name of its TensorBoard run."""
    known_epochs: int = 0
    """How many of its epochs the driver has judged."""
    history: History | None = None
    """What it has committed, if the driver is sure of that. Otherwise the worker reads it from the store."""
    uses_card: bool = False
    """Whether it trains on the worker's GPU, if the worker has one."""
    prune: bool = False
    """Whether it has lost at the rung where it waited, so that the worker only has to record that."""


@dataclass(frozen=True)
class Report:
    """One of: what a trial has committed, that it pauses, what a timing found, or why it or the run cannot go on."""

    assignment: int
    history: History | None = None
    pausing: bool = False
    """Whether it has stopped computing, and only writes until it has ended or the driver has decided."""
    epoch_seconds: float | None = None
    failure: str | None = None
    fatal: str | None = None
    waiting: bool = False
    """Whether the trial stands at a rung until the driver has decided. After any other epoch it trains on."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Orders:
    decisions: dict[int, Decision] = field(default_factory=dict)
    """By the number of the assignment."""
    assignments: list[Assignment] = field(default_factory=list)
