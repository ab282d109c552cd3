"""Whether a GPU may round the factors of its float32 products to TF32."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_ALLOWS_TF32 = {"float32": False, "tf32": True, "bfloat16": True}


def use_precision(name: str) -> None:
    """Set the precision of this process's float32 products, in cuBLAS and in cuDNN. A CPU's do not change."""
    if name not in _ALLOWS_TF32:
        raise ValueError(f"The precision {name!r} is not one of {', '.join(_ALLOWS_TF32)}.")
    _allow_tf32(cublas=_ALLOWS_TF32[name], cudnn=_ALLOWS_TF32[name])


@contextmanager
def computing_in(name: str) -> Iterator[None]:
    """Use a precision for a while, and then go back to the process's own."""
    backends: Any = torch.backends  # torch's stubs lack `conv`
    cublas, cudnn = (part.fp32_precision == "tf32" for part in (backends.cuda.matmul, backends.cudnn.conv))
    use_precision(name)
    try:
        yield
    finally:
        _allow_tf32(cublas=cublas, cudnn=cudnn)


def _allow_tf32(*, cublas: bool, cudnn: bool) -> None:
    # These flags also set the newer `fp32_precision`. Setting that alone makes `torch.backends.cudnn.flags` raise,
    # and with it `torch.export`. torch 2.9 warns that these are deprecated.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Please use the new API settings to control TF32")
        torch.backends.cuda.matmul.allow_tf32 = cublas
        torch.backends.cudnn.allow_tf32 = cudnn
