"""Finding what a CUDA graph could not hold, before a capture is tried. One that fails is hard to clean up after."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


class NotCapturable(Exception):
    """A step cannot be replayed as a graph. The message says why, as a clause about "it"."""


class _Screen(TorchDispatchMode):
    """Lists each operation with all that a graph would freeze of it, and refuses those that involve the host."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.operations: list[tuple[Any, ...]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = tree_leaves((args, kwargs))
        if _reads_values(func, args):
            raise NotCapturable(f"it reads a value on the host, in {func}")
        result = func(*args, **(kwargs or {}))
        if self._involves_host(func, inputs, tree_leaves(result)):
            raise NotCapturable(f"it uses a tensor of the host's, in {func}")
        self.operations.append((func, *map(_frozen, inputs)))
        return result

    def _involves_host(self, func: Any, inputs: list[Any], outputs: list[Any]) -> bool:
        given, made = ([leaf for leaf in leaves if isinstance(leaf, Tensor)] for leaves in (inputs, outputs))
        on_host = [tensor for tensor in (*given, *made) if tensor.device.type != self.device.type]
        if func is aten.lift_fresh.default:  # as in torch.tensor and torch.from_numpy
            return not on_host or on_host[0].numel() > 1
        # A single number on the host is a constant, unless it is drawn there or comes from the device.
        if made and all(tensor.device.type != self.device.type for tensor in made):
            from_device = any(tensor.device.type == self.device.type for tensor in given)
            if from_device or torch.Tag.nondeterministic_seeded in func.tags:
                return True
        return any(tensor.numel() > 1 for tensor in on_host)


def _reads_values(func: Any, args: Any) -> bool:
    """Say whether an operation gives a Python value, or has a shape, that depends on its inputs' values."""
    if func is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags


def _frozen(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument.shape, argument.dtype
    return repr(argument) if isinstance(argument, bool | int | float | str) else type(argument)


def _host_generators() -> tuple[Any, ...]:
    _, key, *rest = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), *rest


def operations_of(step: Callable[[], object], device: torch.device) -> list[tuple[Any, ...]]:
    """Take a step and list its operations, or raise NotCapturable. A graph needs equal lists for all its batches."""
    before = _host_generators()
    with _Screen(device) as screen:
        step()
    if _host_generators() != before:
        raise NotCapturable("it draws random numbers from Python or numpy")
    return screen.operations
