"""Choose the precision of a study, once for all its runs and all its machines."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from compalign_ray.space.schema import Space
from compalign_ray.training import cards

_UNSETTLED = (None, "auto")
CardPrecision = Callable[[], str | None]
"""Returns the precision that suits the cards which trials will get, or None if they will get none."""


def local_card_precision() -> str | None:
    card = cards.inspect_card()
    if card.problem:
        return None
    return "bfloat16" if card.has_bfloat16 else "float32"


def processor_has_bfloat16() -> bool:
    """Tell whether the CPU has instructions for bfloat16. Emulating them is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()  # torch 2.9 has no public way to ask this


def choose_precision(
    space: Space, before: Mapping[str, Any] | None, card_precision: CardPrecision = local_card_precision
) -> str:
    """Return the precision that the space names, or else the one that the study began with, or else its cards' own.

    Without a card, the default is float32, and `auto` is bfloat16 if the processor has it.
    `before` is the description that the study's last run left.
    """
    for precision in (space.precision, (before or {}).get("precision")):
        if precision not in _UNSETTLED:
            return str(precision)
    if space.resources.gpu and (precision := card_precision()):
        return precision
    return "bfloat16" if space.precision == "auto" and processor_has_bfloat16() else "float32"
