"""Keeping the host a little ahead of a GPU, and no further."""

from collections import deque

import torch

from compalign_ray.training.lane import Work


class Pace:
    """Each step that is enqueued holds pinned memory, and a full queue would block the thread of all trials."""

    def __init__(self, device: torch.device, ahead: int) -> None:
        self.ahead = ahead if device.type == "cuda" else 0
        """After `keep`, at most this many of the latest steps are unfinished."""
        self.events: deque[torch.cuda.Event] = deque()

    def keep(self) -> Work[None]:
        """End a step: yield once, and then for as long as the device is too far behind."""
        if self.ahead:
            self.events.append(torch.cuda.current_stream().record_event())
        yield
        if len(self.events) > self.ahead:
            oldest = self.events.popleft()
            while not oldest.query():
                yield
