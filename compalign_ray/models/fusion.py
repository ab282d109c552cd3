"""Fusions: several views of a word, each (words, width), become one vector, (words, self.width)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from compalign_ray.models.settings import Settings, setting, whole
from compalign_ray.models.views import widen


@dataclass(frozen=True, kw_only=True)
class LatentSettings(Settings):
    latent: int = setting(128, whole(1, 4096))


class Fusion(nn.Module):
    width: int


class Concatenate(Fusion):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = sum(widths)

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(vectors), dim=1)


class Project(Fusion):
    """x = [E_1(v_1), …, E_n(v_n)], with one linear encoder for each view or one for all (Zhu, §3.2)."""

    def __init__(self, widths: Sequence[int], latent: int, *, shared: bool) -> None:
        super().__init__()
        self.shared, self.latent, self.width = shared, latent, latent * len(widths)
        self.encoders = nn.ModuleList(nn.Linear(w, latent) for w in ([max(widths)] if shared else widths))

    def latents(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        if self.shared:
            return [self.encoders[0](view) for view in widen(vectors)]
        return [encoder(view) for encoder, view in zip(self.encoders, vectors, strict=True)]

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return torch.cat(self.latents(vectors), dim=1)
