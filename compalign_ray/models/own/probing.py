"""Look at what a user's own code gives, so that a wrong shape is named where it arises."""

from typing import Any

import torch
from torch import Tensor, nn


def probe(module: nn.Module, *inputs: Any) -> Any:
    """Return what a new module gives for made-up inputs, and leave it ready to train."""
    with torch.no_grad():
        result = module.eval()(*inputs)
    module.train()
    return result


def has_rows(result: Any, rows: int) -> bool:
    """Say whether a result is a matrix of that many rows."""
    return isinstance(result, Tensor) and result.ndim == 2 and len(result) == rows


def described(result: Any) -> str:
    """Name a wrong result, for a message."""
    return f"the shape {list(result.shape)}" if isinstance(result, Tensor) else f"a {type(result).__name__}"


def is_capturable(module: nn.Module) -> bool:
    """Say whether a GPU may replay the module. The statistics of a batch would count the padding of a static shape."""
    batch_norm = any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in module.modules())
    return getattr(module, "capturable", not batch_norm)
