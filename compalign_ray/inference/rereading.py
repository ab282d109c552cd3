"""Read a model that an export may be replacing. ONNX exports carry this module, so it imports nothing of ours."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def read_unchanged(read_description: Callable[[], bytes], load: Callable[[], T]) -> T:
    """Call `load` until the description is the same after it as before it.

    An export touches none of the files that a description names until it has replaced that description. So a load
    that saw one description throughout saw one model, and any error that it raised is that model's own.
    """
    while True:
        before = read_description()
        try:
            loaded = load()
        except Exception:
            if read_description() == before:
                raise
        else:
            if read_description() == before:
                return loaded
