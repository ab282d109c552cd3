"""The consensus network (Zhu, §2.5.4): a discriminator guesses each latent's view, and encoders resist it.

The discriminator minimises its cross-entropy and the encoders work against it, as §2.5.2 and §3.3 have
it; eq. 2.1 and §3.2 print the reverse. The steps alternate, with no gradient reversal.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.fusion.noise import check_noise, draw_noise
from compalign_ray.models.settings import Params, Settings, choice, number, setting, whole

DISCRIMINATOR_HIDDEN = 128
PICTURED = 150


def _aligned(params: Params) -> bool:
    """A model without a choice of fusion declares these parameters only if it always has consensus."""
    return params.get("fusion", "consensus-shared") in ("consensus-shared", "consensus-separate")


@dataclass(frozen=True, kw_only=True)
class ConsensusSettings(Settings):
    noise: dict[str, Any] | None = setting(check_noise("gaussian"), check_noise, applies=_aligned)
    consensus_rate: float = setting(0.03, number(0, 100), applies=_aligned)
    """The encoders' adversarial learning rate over `lr`. A loss weight would do nothing under Adam."""
    adversary: str = setting(
        "confusion",
        choice("confusion", "negate"),
        applies=lambda params: _aligned(params) and params["consensus_rate"] > 0,
    )
    discriminator_layers: int = setting(1, whole(1, 8), applies=_aligned)


@dataclass(frozen=True)
class Latents:
    values: Tensor
    """(views, items, width), where an item is a distinct word or a text."""
    shares: Tensor
    """(items,) each item's weight. They sum to 1."""

    def pictures(self) -> dict[str, Tensor]:
        """The heaviest items on the first two principal components of all views: (views, items, 2)."""
        values = self.values[:, self.shares.argsort(descending=True, stable=True)[:PICTURED]].nan_to_num(0, 0, 0)
        centred = values - values.mean((0, 1))
        points = centred @ torch.linalg.svd(centred.flatten(0, 1), full_matrices=False).Vh[:2].T
        return {"latents": nn.functional.pad(points, (0, 2 - points.shape[2]))}


class Consensus(nn.Module):
    def __init__(self, views: int, width: int, settings: ConsensusSettings) -> None:
        super().__init__()
        self.settings = settings
        layers: list[nn.Module] = []
        for _ in range(settings.discriminator_layers - 1):
            layers += [nn.Linear(width, DISCRIMINATOR_HIDDEN), nn.ReLU()]
            width = DISCRIMINATOR_HIDDEN
        self.discriminator = nn.Sequential(*layers, nn.Linear(width, views + (settings.noise is not None)))

    def phases(self, encode: Callable[[Batch], Latents], encoders: Iterable[nn.Parameter]) -> list[Phase]:
        """The discriminator's step, then the encoders'. At rate 0 the discriminator only watches."""
        rate = self.settings.consensus_rate
        # The encoders do not change between the two steps, so the first hands its latents to the second.
        handed: dict[Batch, Latents] = {}

        def discriminate(batch: Batch) -> Loss:
            handed.clear()
            with torch.set_grad_enabled(rate > 0):
                handed[batch] = encode(batch)
            return self.discriminator_loss(handed[batch])

        def resist(batch: Batch) -> Loss:
            return self.encoder_loss(handed.pop(batch) if batch in handed else encode(batch))

        phases = [Phase("discriminator", list(self.parameters()), discriminate)]
        return [*phases, Phase("encoders", list(encoders), resist, rate)] if rate > 0 else phases

    def discriminator_loss(self, latents: Latents) -> Loss:
        real, shares = latents.values.detach(), latents.shares
        seen = real
        if self.settings.noise is not None:
            seen = torch.cat([real, draw_noise(self.settings.noise, real, shares).unsqueeze(0)])
        log_p = self._log_p(seen)
        origin = torch.arange(len(seen), device=seen.device).unsqueeze(1)
        measures = {
            "consensus/discriminator_accuracy": (log_p.argmax(1) == origin).to(shares.dtype).mean(0) @ shares,
            "consensus/latent_norm": real.norm(dim=2).mean(0) @ shares,
        }
        return Loss(-shares @ log_p.diagonal().mean(1), measures)

    def encoder_loss(self, latents: Latents) -> Loss:
        log_p = self._log_p(latents.values)
        if self.settings.adversary == "negate":
            return Loss(latents.shares @ log_p.diagonal().mean(1))
        return Loss(-latents.shares @ log_p.mean((0, 1)))

    def _log_p(self, latents: Tensor) -> Tensor:
        """log P(ê | x) as (views, classes, items). Its diagonal, (items, views), is that of the true view."""
        return self.discriminator(latents).transpose(1, 2).log_softmax(1)
