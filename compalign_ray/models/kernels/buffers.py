"""Large work arrays that are used again, since a fresh one costs a page fault for every 4 kB."""

import math
import weakref

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16  # floats in a cache line
_free: list[np.ndarray] = []


def borrow(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor whose memory returns to the pool when nothing refers to it."""
    size = math.prod(shape)
    needed = size + _ALIGNMENT
    near = [i for i, block in enumerate(_free) if needed / 1.5 <= len(block) <= needed * 2]
    fitting = [i for i in near if len(_free[i]) >= needed]
    if fitting:
        block = _free.pop(min(fitting, key=lambda i: len(_free[i])))
    else:
        # Batches vary in size. A block that was nearly enough makes way for one with room to spare.
        if near:
            _free.pop(near[0])
        block = np.empty(needed + needed // 8, np.float32)
    start = -(block.ctypes.data // 4) % _ALIGNMENT
    loan = block[start : start + size].reshape(shape)
    weakref.finalize(loan, _free.append, block).atexit = False
    return torch.from_numpy(loan)


def release() -> None:
    """Give the idle blocks back to the system."""
    _free.clear()
