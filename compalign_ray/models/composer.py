"""What every composition function takes and gives."""

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Composed:
    root: Tensor
    """(texts, composer.width): what a head reads."""
    summary: Tensor
    """(texts, composer.summary_width): what a discriminator sees, when views are aligned by text."""


class Composer(nn.Module):
    """Called with the distinct words' vectors, (words, width), and the `Texts`; returns `Composed`."""

    width: int
    summary_width: int
