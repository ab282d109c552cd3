"""What a trial has to itself in a process that runs several: its random generators and, on a GPU, a stream."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

Result = TypeVar("Result")
Work = Generator[None, None, Result]
"""Work that yields between its steps, so that other trials get their turn, and that returns a result at its end.

It must not yield inside a block that changes the thread's state, such as `torch.no_grad`.
"""


def finish(work: Work[Result]) -> Result:
    """Take all the steps of some work, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the generators that a model on the device draws from. Inside a lane, those are the lane's own."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        _card_generator().manual_seed(seed)


def _card_generator() -> torch.Generator:
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device()]


class Lane:
    """Inside `with lane.entered()`, torch's default generators and current stream are this lane's.

    Dropout and a user's own module draw from the default generators. Exchanging those at each turn gives a trial
    the same random numbers whatever its neighbours draw, with no generator to hand to each layer.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.cpu_state = torch.default_generator.get_state()
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.card_state = _card_generator().clone_state() if self.stream else None

    @contextmanager
    def entered(self) -> Iterator[None]:
        outside = torch.default_generator.get_state()
        torch.default_generator.set_state(self.cpu_state)
        try:
            with self._on_card():
                yield
        finally:
            self.cpu_state = torch.default_generator.get_state()
            torch.default_generator.set_state(outside)

    @contextmanager
    def _on_card(self) -> Iterator[None]:
        if self.card_state is None:
            yield
            return
        # This exchanges the state itself and not its values, so a captured graph goes on drawing from the lane's.
        generator = _card_generator()
        outside = generator.graphsafe_get_state()
        generator.graphsafe_set_state(self.card_state)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            generator.graphsafe_set_state(outside)


def until_idle(device: torch.device) -> Work[None]:
    """Yield until the device has done all that the current stream holds, so that reading a result will not wait."""
    if device.type == "cuda":
        done = torch.cuda.current_stream().record_event()
        while not done.query():
            yield
