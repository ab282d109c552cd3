"""What the neural parsers have in common: any fusion of views, the tags, and perhaps each word's context."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss, Model, Phase
from compalign_ray.models.composer import StackSettings
from compalign_ray.models.composers.lstm import LSTM
from compalign_ray.models.context import Context
from compalign_ray.models.fusion import Project
from compalign_ray.models.fusion.consensus import Consensus, ConsensusSettings
from compalign_ray.models.parsers.syntax import UNKNOWN_TAG, Sentences
from compalign_ray.models.settings import Settings, number, setting, whole
from compalign_ray.models.thesis.align_embed import word_phases

TAG_WIDTH = 32


@dataclass(frozen=True, kw_only=True)
class ParserSettings(Settings):
    hidden: int = setting(128, whole(1, 4096))
    word_width: int = setting(96, whole(1, 4096))
    input_dropout: float = setting(0.0, number(0, 0.95))
    context_layers: int = setting(0, whole(0, 16))
    """Of a bidirectional LSTM under the parser (Kiperwasser and Goldberg 2016). The lecture's parsers have none."""


class NeuralParser(Model):
    def __init__(self, context: Context) -> None:
        super().__init__()
        settings = ParserSettings.pick(context.params)
        self.views = context.views
        self.fusion = context.fusion()
        self.noise = context.input_noise()
        self.hidden = settings.hidden
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.words = nn.Linear(self.fusion.width, settings.word_width)
        self.tags = nn.Embedding(context.inventory.tags, TAG_WIDTH, padding_idx=UNKNOWN_TAG)
        self.width = settings.word_width + TAG_WIDTH
        self.lstm = None
        self.consensus = None
        if settings.context_layers:
            self.lstm = LSTM(self.width, StackSettings(hidden=settings.word_width, layers=settings.context_layers))
            self.width = self.lstm.width
        if isinstance(self.fusion, Project):
            self.consensus = Consensus(
                len(self.views.widths), self.fusion.latent, ConsensusSettings.pick(context.params)
            )

    def read(self, batch: Sentences) -> tuple[Tensor, np.ndarray]:
        """Vectors, (rows, self.width), and each token's row. Without context, like words with like tags share one."""
        fused, texts = self.noise(self.fusion(self.views(batch.texts)), batch.texts)
        count = self.tags.num_embeddings
        distinct, index = np.unique(texts.index * count + batch.syntax.tags, return_inverse=True)
        words, tags, _ = texts.send(*np.divmod(distinct, count), index)
        by_word = self.words(self.input_dropout(fused))
        vectors = torch.cat([by_word.index_select(0, words), self.tags(tags)], dim=1)
        if self.lstm is None:
            return vectors, index
        states = torch.cat([part.every for part in self.lstm(vectors, texts.reindexed(texts.words, index))])
        return self.input_dropout(states), texts.places

    @abstractmethod
    def loss(self, batch: Sentences) -> Loss: ...

    def weight(self, batch: Sentences) -> float:
        """Return a batch's `Phase.weight`. Moves and nodes are about two for each token."""
        return len(batch.texts.index)

    def phases(self) -> list[Phase]:
        trained = [value for name, value in self.named_parameters() if not name.startswith("consensus.")]
        fusion = self.fusion
        phase = Phase("parser", trained, self.noise.around(self.loss, trained), weight=self.weight)
        if self.consensus is None or not isinstance(fusion, Project):
            return [phase]
        return [*word_phases(self.consensus, self.views, fusion), phase]
