"""Ask torch whether it can use this machine's GPUs. Ray also counts those that it cannot, such as Apple's."""

import re
import warnings
from dataclasses import dataclass

import torch

from compalign_ray.training.precision import use_precision

CPU = torch.device("cpu")
_DRIVERS = {"12": 525, "13": 580}
"""The oldest NVIDIA driver for each major version of CUDA."""


@dataclass(frozen=True)
class Card:
    """The least of a machine's GPUs, or the reason why torch can use none."""

    memory: int = 0
    problem: str = ""
    """A clause that names the cause and, if there is one, the fix."""
    outdated: bool = False
    """Whether there is a card, and it or its driver is too old."""
    has_bfloat16: bool = False
    """Whether it has instructions for bfloat16 and TF32, as the Ampere generation and later ones do."""


def inspect_card() -> Card:
    if not torch.backends.cuda.is_built():
        return Card(problem="this build of torch has no CUDA")
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
            cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    except RuntimeError as error:
        if "too old" in str(error) or "insufficient" in str(error):
            return Card(problem=_old_driver(), outdated=True)
        return Card(problem=f"torch cannot start CUDA ({str(error).partition('. ')[0]})")
    built_for = [int(match[1]) for name in torch.cuda.get_arch_list() if (match := re.match(r"sm_(\d+)", name))]
    for card in cards:
        if 10 * card.major + card.minor < min(built_for, default=0):
            return Card(problem=_old_card(card.name, f"{card.major}.{card.minor}", min(built_for)), outdated=True)
    return Card(memory=min(card.total_memory for card in cards), has_bfloat16=all(card.major >= 8 for card in cards))


def local_device() -> torch.device:
    """Return this machine's card if torch can use it, and otherwise the CPU."""
    return CPU if inspect_card().problem else torch.device("cuda")


def claim_card(precision: str) -> torch.device:
    """Prepare this process to use its card."""
    use_precision(precision)
    return torch.device("cuda")


def _old_driver() -> str:
    version = str(torch.version.cuda)
    needed = _DRIVERS.get(version.partition(".")[0])
    return (
        f"NVIDIA's driver is too old for torch's CUDA {version}. Update the driver"
        f"{f' to {needed} or later' if needed else ''}, or install a build of torch for an older CUDA"
    )


def _old_card(name: str, capability: str, least: int) -> str:
    return (
        f"the {name} has compute capability {capability}, and this build of torch needs {least / 10:.1f} or more. "
        "Install a build of torch for an older CUDA"
    )
