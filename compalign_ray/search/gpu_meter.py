"""Divide the time for which a worker holds a GPU among the trials of its pack."""

from time import perf_counter


class GpuMeter:
    """The difference between two readings is the GPU-seconds that one trial has had between them."""

    def __init__(self, share: float = 0.0) -> None:
        """`share` is the part of a card that the worker holds."""
        self.share = share
        self.trials = 1
        self.reading = 0.0
        self.read_at = perf_counter()

    def read(self) -> float:
        now = perf_counter()
        self.reading += (now - self.read_at) * self.share / self.trials
        self.read_at = now
        return self.reading

    def divide_among(self, trials: int) -> None:
        """From now on, so many trials share the card."""
        self.read()
        self.trials = max(trials, 1)
