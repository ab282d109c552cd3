"""`contrastive-tune`: an encoder learns to put each text near its class's prototype, and far from the others.

SetFit (Tunstall et al. 2022) contrasts pairs of texts, so two passes through the encoder give one comparison. Here one
pass compares a text with every class.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compalign_ray.models.batch import Batch
from compalign_ray.models.features import NoFeatures
from compalign_ray.models.quick_tuned import HEAD_GAIN, QuickTuned
from compalign_ray.models.settings import Settings, number, setting

PROTOTYPE_NORM = 1 / HEAD_GAIN
"""Only a prototype's direction counts, and Adam turns a shorter vector faster."""


@dataclass(frozen=True, kw_only=True)
class PrototypeSettings(Settings):
    temperature: float = setting(0.1, number(0.01, 1))
    """The loss divides each cosine by this. At a lower one, it leaves a text alone sooner."""
    dropout: float = setting(0.1, number(0, 0.95))


class Prototypes(nn.Module):
    """A class's logit is the cosine of a text and the class's prototype, over the temperature."""

    def __init__(self, width: int, classes: int, settings: PrototypeSettings) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(classes, width))
        self.dropout = nn.Dropout(settings.dropout)
        self.temperature = settings.temperature
        self.feature_term: nn.Module = NoFeatures()

    def forward(self, roots: Tensor, features: Tensor | None = None) -> Tensor:
        roots = self.dropout(roots)
        logits = normalize(roots, dim=1) @ normalize(self.vectors, dim=1).T / self.temperature
        return self.feature_term(logits, roots, features)


class ContrastiveTuned(QuickTuned):
    head: Prototypes

    def before_epoch(self, epoch: int, batches: Callable[[], Iterable[Batch]]) -> Iterator[None]:
        """Start each prototype at the mean direction of its class's texts under the pretrained encoder."""
        yield from super().before_epoch(epoch, batches)
        if epoch > 1:
            return
        self.eval()
        sums = torch.zeros_like(self.head.vectors)
        for batch in batches():
            with torch.no_grad():
                # Unlike `index_add_`, a product adds in a fixed order on a GPU.
                members = batch.labels == torch.arange(len(sums), device=sums.device).unsqueeze(1)
                sums += members.float() @ normalize(self.roots(batch), dim=1)
            yield
        # A class that has no training text keeps its random direction.
        directions = torch.where(sums.any(dim=1, keepdim=True), sums, self.head.vectors.data)
        self.head.vectors.data.copy_(PROTOTYPE_NORM * normalize(directions, dim=1))
