"""A matrix that is too large to be one array."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from compalign_ray.arrays import NO_ROW

CARD_SHARE = 0.4
"""A matrix is kept on a GPU if it takes at most this share of the memory that is free there."""


class Shards:
    """The rows of several arrays, end to end. The arrays may be mapped from files or shared, and are never joined."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.parts = list(parts)
        self.bounds = np.cumsum([0, *map(len, parts)])
        self.on_card: list[Tensor] | None = None
        """The rows on a GPU, end to end. It is empty if they did not fit, and None until that is tried."""

    def __add__(self, other: Self) -> Self:
        joined = type(self)(self.parts + other.parts)
        joined.on_card = self.on_card + other.on_card if self.on_card and other.on_card else []
        return joined

    def keep_on(self, device: torch.device) -> None:
        """Copy the rows to a GPU if they fit. Only the first call does anything, and any stream may read the copy."""
        if self.on_card is not None or device.type != "cuda":
            return
        self.on_card = []
        if 0 < sum(part.nbytes for part in self.parts) <= CARD_SHARE * torch.cuda.mem_get_info()[0]:
            with suppress(torch.OutOfMemoryError):
                self.on_card = [self._joined_on(device)]

    def _joined_on(self, device: torch.device) -> Tensor:
        first = torch.tensor(self.parts[0][:0])
        table = first.new_empty(int(self.bounds[-1]), first.shape[1], device=device)
        for part, rows in zip(self.parts, table.split(np.diff(self.bounds).tolist()), strict=True):
            rows.copy_(torch.tensor(part))  # which returns once the rows are there
        return table

    def request(self, rows: np.ndarray, device: torch.device) -> np.ndarray:
        """Return what a batch must bring to its device for some rows: their numbers, or else the rows themselves."""
        return rows if self.on_card and self.on_card[0].device.type == device.type else self.take(rows)

    def vectors(self, request: Tensor) -> Tensor:
        """Return the rows of a `request` that has reached the device."""
        if request.ndim == 2:
            return request
        vectors = torch.zeros((), device=request.device)
        for table in self.on_card or ():
            inside = (request >= 0) & (request < len(table))
            vectors = torch.where(inside.unsqueeze(1), table.index_select(0, request * inside), vectors)
            request = request - len(table)
        return vectors

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of some rows, with zeros for NO_ROW."""
        taken = np.zeros((len(rows), self.parts[0].shape[1]), self.parts[0].dtype)
        owners = np.searchsorted(self.bounds, rows, side="right") - 1
        for owner in np.unique(owners[rows != NO_ROW]):
            chosen = owners == owner
            taken[chosen] = self.parts[owner][rows[chosen] - self.bounds[owner]]
        return taken
