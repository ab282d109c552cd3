"""How many trials a pack may hold: a given number, or as many as the measured memory of a card allows."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import torch

from compalign_ray.search.memory import SCORING_BYTES

MOST_TRIALS = 16
"""A measured pack grows no further, since one host thread has to launch the steps of all its trials."""
USABLE_SHARE = 0.9
"""The share of a card's memory that a pack counts on. The rest is lost between the allocator's blocks."""
SETTLING_TURNS = 8
"""A trial has shown what its steps need after so many. Until then, no other one joins it."""


@dataclass
class Footprint:
    """The memory that a trial has been seen to take, in bytes."""

    held: int = 0
    """What it keeps between its turns."""
    peak: int = 0
    turns: int = 0
    """How many turns with a learner it has had."""
    scored: bool = False
    """Whether it has ended an epoch, after which `peak` covers scoring too and nothing more is measured."""

    @property
    def settled(self) -> bool:
        return self.scored or self.turns >= SETTLING_TURNS

    @property
    def transient(self) -> int:
        """What a turn takes on top of `held`. Each stream keeps that for itself, so trials cannot share it."""
        return max(self.peak - self.held, 0 if self.scored else SCORING_BYTES)


class PackSize(Protocol):
    def has_room(self, footprints: Sequence[Footprint]) -> bool:
        """Say whether one more trial may start beside those that are running, which are given oldest first."""

    def measuring(self, footprint: Footprint) -> AbstractContextManager[None]:
        """Add what happens inside the block to a trial's footprint."""


@dataclass(frozen=True)
class FixedSize:
    trials: int

    def has_room(self, footprints: Sequence[Footprint]) -> bool:
        return len(footprints) < self.trials

    def measuring(self, footprint: Footprint) -> AbstractContextManager[None]:
        return nullcontext()


@dataclass(frozen=True)
class MeasuredSize:
    """Trials join one at a time, for as long as another like the newest would fit."""

    share: float = 1.0
    """The part of the card that is this worker's."""
    card_bytes: float | None = None
    """The card's memory, if the user has given it."""

    def has_room(self, footprints: Sequence[Footprint]) -> bool:
        if not footprints:
            return True
        if len(footprints) >= MOST_TRIALS or not all(footprint.settled for footprint in footprints):
            return False
        # The first trial's footprint includes the matrices that all share, and the newest one's does not.
        newest = footprints[-1]
        taken = torch.cuda.memory_allocated() + sum(footprint.transient for footprint in footprints)
        return taken + newest.held + newest.transient <= self._usable_bytes()

    def _usable_bytes(self) -> float:
        free, total = torch.cuda.mem_get_info()
        # Other processes may use the card too, so only what is free or already this one's counts.
        return USABLE_SHARE * min(self.share * (self.card_bytes or total), free + torch.cuda.memory_reserved())

    @contextmanager
    def measuring(self, footprint: Footprint) -> Iterator[None]:
        if footprint.scored:
            yield
            return
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield
        footprint.peak = max(footprint.peak, footprint.held + torch.cuda.max_memory_allocated() - before)
        footprint.held += torch.cuda.memory_allocated() - before


def pack_size(wanted: int | None, device: torch.device, share: float, gigabytes: float | None) -> PackSize:
    """Return the size that `resources.pack` asks for. Left out, it is measured on a card and 1 on a CPU."""
    if wanted or device.type != "cuda":
        return FixedSize(wanted or 1)
    return MeasuredSize(share, gigabytes and gigabytes * 1e9)
