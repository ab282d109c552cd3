"""AlignEmbed (Zhu, §3.2): align the views of each word, then compose."""

from dataclasses import replace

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
from compalign_ray.models.padded_batch import AnyBatch
from compalign_ray.models.views import Views


def word_latents(views: Views, encoders: Project, batch: AnyBatch) -> Latents:
    """x_i^(e) = E_e(v_i^(e)), once for each distinct word, weighted by its count."""
    texts = batch.consensus_texts
    return Latents(torch.stack(encoders.latents(views(texts))), texts.shares)


def word_phases(consensus: Consensus, views: Views, encoders: Project) -> list[Phase]:
    """Return the steps that align the views of each word. Their losses are means over tokens."""
    phases = consensus.phases(lambda batch: word_latents(views, encoders, batch), encoders.parameters())
    return [replace(phase, weight=lambda batch: len(batch.consensus_texts.index)) for phase in phases]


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
        return word_phases(self.consensus, self.views, self.fusion) + super().phases()
