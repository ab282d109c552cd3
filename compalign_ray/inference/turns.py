"""Make threads take turns at predicting. ONNX exports carry this module, so it needs only Python.

A prediction changes state that outlives it: a tokenizer's truncation, an ensemble's last encoding, the kernels' pool
of buffers and torch's flags. All the models of a process share some of that, so they share one lock. Little is lost,
since one prediction already uses every core.
"""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_lock = threading.RLock()


def in_turn(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function so that it waits until no other thread is predicting."""

    @wraps(work)
    def locked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with _lock:
            return work(*arguments, **options)

    return locked


def _renew_lock() -> None:
    """A child that was forked during another thread's turn would otherwise wait for ever."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
