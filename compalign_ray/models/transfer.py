"""Sending many arrays to a GPU in one copy, which the host does not wait for."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

ALIGNMENT = 256
"""Each array starts at a multiple of this many bytes, as CUDA's own allocations do."""


def transfer(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Pack the arrays into one buffer, copy that to the device, and return them as views of the copy."""
    starts = np.cumsum([0, *(array.nbytes + -array.nbytes % ALIGNMENT for array in arrays)]).tolist()
    # A copy is asynchronous only from pinned memory. torch reuses that memory only once the copy is done.
    buffer = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    places = [slice(start, start + array.nbytes) for start, array in zip(starts, arrays, strict=False)]
    staged = [buffer.numpy()[place].view(array.dtype) for place, array in zip(places, arrays, strict=True)]
    for flat, array in zip(staged, arrays, strict=True):
        flat.reshape(array.shape)[...] = array
    copy = buffer.to(device, non_blocking=True)
    return [
        copy[place].view(torch.from_numpy(flat).dtype).view(array.shape)
        for place, flat, array in zip(places, staged, arrays, strict=True)
    ]


def fetch(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return tensors of one type on the host, for one wait."""
    if tensors[0].device.type == "cpu":
        return list(tensors)
    joined = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
    parts = joined.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


class DeviceCache:
    """The arrays of one batch that are on its device, known by identity. On a CPU nothing is copied or kept."""

    def __init__(self) -> None:
        # Holding each array keeps its id from being given to another.
        self._known: dict[int, tuple[np.ndarray, Tensor]] = {}

    def send(self, arrays: Iterable[np.ndarray], device: torch.device) -> None:
        """Send those that are not there yet, in one copy. They must not be changed afterwards."""
        if device.type == "cpu":
            return
        if new := {id(array): array for array in arrays if id(array) not in self._known}:
            tensors = transfer(list(new.values()), device)
            self._known.update(zip(new, zip(new.values(), tensors, strict=True), strict=True))

    def tensor(self, array: np.ndarray, device: torch.device) -> Tensor:
        """Return an array on the device. One that was not sent gets a copy of its own, each time."""
        if device.type == "cpu":
            return torch.from_numpy(array)
        if id(array) in self._known:
            return self._known[id(array)][1]
        return transfer([array], device)[0]
