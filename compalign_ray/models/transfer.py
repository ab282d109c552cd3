"""Sending many arrays to a GPU in one copy, which the host does not wait for."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

ALIGNMENT = 256
"""Each array starts at a multiple of this many bytes, as CUDA's own allocations do."""


def transfer(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Pack the arrays into one buffer, copy that to the device, and return them as views of the copy."""
    return _views(_staged(arrays, device).to(device, non_blocking=True), arrays)


class StaticInputs:
    """Tensors at fixed addresses on a device, which one copy fills anew. A captured graph reads its batch here."""

    def __init__(self, arrays: Mapping[str, np.ndarray], device: torch.device) -> None:
        self.device = device
        self.buffer = _staged(list(arrays.values()), device).to(device, non_blocking=True)
        self.tensors = dict(zip(arrays, _views(self.buffer, list(arrays.values())), strict=True))

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Replace the values by those of arrays that have the same names, shapes and types."""
        self.buffer.copy_(_staged([arrays[name] for name in self.tensors], self.device), non_blocking=True)


def _starts(arrays: Sequence[np.ndarray]) -> list[int]:
    """Return where each array starts in the buffer, and where the buffer ends."""
    return [0, *accumulate(array.nbytes + -array.nbytes % ALIGNMENT for array in arrays)]


def _staged(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    starts = _starts(arrays)
    # A copy is asynchronous only from pinned memory. torch reuses that memory only once the copy is done.
    buffer = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    memory = buffer.numpy()
    for start, array in zip(starts, arrays, strict=False):
        memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
    return buffer


def _views(buffer: Tensor, arrays: Sequence[np.ndarray]) -> list[Tensor]:
    return [
        buffer[start : start + array.nbytes].view(torch.from_numpy(np.empty(0, array.dtype)).dtype).view(array.shape)
        for start, array in zip(_starts(arrays), arrays, strict=False)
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
