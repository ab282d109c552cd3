"""AlignAttention (Zhu, §3.3): compose each view on its own, then align the texts' attentions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.fusion.consensus import Consensus, ConsensusSettings, Latents
from compalign_ray.models.heads import ClassHead
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.padded_batch import AnyBatch, AnyTexts
from compalign_ray.models.views import Views, widen


class AlignAttention(Model):
    """Give one composer for each view, or a single one that all of them share."""

    def __init__(
        self,
        views: Views,
        composers: Sequence[Composer],
        head: ClassHead,
        settings: ConsensusSettings,
        noise: InputNoise,
    ) -> None:
        super().__init__()
        self.views = views
        self.composers = nn.ModuleList(composers)
        self.head = head
        self.consensus = Consensus(len(views.widths), composers[0].summary_width, settings)
        self.noise = noise
        self.capturable = all(composer.capturable for composer in composers)

    def compose(self, texts: AnyTexts, *, noisy: bool = False) -> list[Composed]:
        """a^(e) = AttentionalLSTM(v^(e))"""
        vectors = self.views(texts)
        if noisy:  # on the views side by side, as if they had been concatenated
            joined, texts = self.noise(torch.cat(vectors, dim=1), texts)
            vectors = [view.contiguous() for view in joined.split(self.views.widths, dim=1)]
        composers = cast(Sequence[Composer], self.composers)
        if len(composers) == 1:
            return [composers[0].compose(view, texts) for view in widen(vectors)]
        return [composer.compose(view, texts) for composer, view in zip(composers, vectors, strict=True)]

    def latents(self, batch: AnyBatch) -> Latents:
        # (views, texts, d_w · d_h)
        attentions = torch.stack([composed.summary for composed in self.compose(batch.consensus_texts)])
        return Latents(attentions, batch.consensus_texts.text_shares.to(attentions.dtype))

    def predict(self, batch: AnyBatch) -> Tensor:
        """C([a_1, a_2, …])"""
        roots = torch.cat([composed.root for composed in self.compose(batch.texts, noisy=True)], dim=1)
        return self.head(roots, batch.text_vectors, batch.features)

    def pictures(self, batch: Batch) -> dict[str, Tensor]:
        return self.latents(batch).pictures()

    def phases(self) -> list[Phase]:
        aligning = self.consensus.phases(self.latents, self.composers.parameters())
        by_text = [replace(phase, weight=lambda batch: len(batch.consensus_texts.lengths)) for phase in aligning]
        return [*by_text, classifier_phase(self, self.noise)]
