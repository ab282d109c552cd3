"""Use this machine's card for work that a CPU can also do, for as long as the card works."""

import copy
import warnings
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import nn

from compalign_ray.models.views import FrozenView
from compalign_ray.training import cards
from compalign_ray.training.precision import computing_in

Module = TypeVar("Module", bound=nn.Module)
Result = TypeVar("Result")


class CardCopy(Generic[Module]):
    """A module on the CPU, which is copied to the card at its first use and must not be changed after that.

    The original is kept, since a card that has failed may not give its tensors back.
    """

    def __init__(self, module: Module, precision: str = "float32", *, wanted: bool = True) -> None:
        self.module = module
        self.precision = precision
        self.wanted = wanted
        self.on_card: Module | None = None

    def run(self, work: Callable[[Module, torch.device], Result]) -> Result:
        """Call `work` with the copy and the card. If that fails, it and all later work get the original and the CPU."""
        device = cards.local_device() if self.wanted else cards.CPU
        if device is cards.CPU:
            self.wanted = False
            return work(self.module, device)
        try:
            if self.on_card is None:
                self.on_card = copy_to(self.module, device)
            with computing_in(self.precision):
                return work(self.on_card, device)
        except Exception as error:  # one that is not the card's fault comes again on the CPU
            cause = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        self.on_card = None
        result = work(self.module, cards.CPU)
        self.wanted = False
        warnings.warn(f"The CPU is used in place of the GPU, which failed ({cause}).", stacklevel=1)
        return result


def copy_to(module: Module, device: torch.device) -> Module:
    """Copy a module to a device, with the matrices of its views, which `Module.to` does not know."""
    matrices = {id(view.matrix): view.matrix for view in module.modules() if isinstance(view, FrozenView)}
    return copy.deepcopy(module, {key: matrix.to(device) for key, matrix in matrices.items()}).to(device)
