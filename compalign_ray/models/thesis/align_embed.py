"""AlignEmbed (Zhu, §3.2): align the views of each word, then compose."""

import torch
from torch import Tensor

from compalign_ray.models.base import Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.composer import Composer
from compalign_ray.models.fusion import Project
from compalign_ray.models.fusion.consensus import Consensus, ConsensusSettings, Latents
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.views import Views


def word_latents(views: Views, encoders: Project, batch: Batch) -> Latents:
    """x_i^(e) = E_e(v_i^(e)), once for each distinct word, weighted by its count."""
    texts = batch.consensus_texts
    return Latents(torch.stack(encoders.latents(views(texts))), texts.shares)


class AlignEmbed(Classifier):
    fusion: Project

    def __init__(
        self,
        views: Views,
        encoders: Project,
        composer: Composer,
        head: ClassHead,
        settings: ConsensusSettings,
        noise: InputNoise | None = None,
    ) -> None:
        super().__init__(views, encoders, composer, head, noise)
        self.consensus = Consensus(len(views.widths), encoders.latent, settings)

    def latents(self, batch: Batch) -> Latents:
        return word_latents(self.views, self.fusion, batch)

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        return self.latents(batch).pictures()

    def phases(self) -> list[Phase]:
        return self.consensus.phases(self.latents, self.fusion.parameters()) + super().phases()
