"""`bilstm-tagger`: a BiLSTM over each word's fused views and its spelling (Lample et al. 2016).

For roles, further layers read the sentence once for each predicate, and know where that stands (Marcheggiani et al.
2017). The layers below them read it only once, which saves most of their work.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.base import Phase
from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import StackSettings
from compalign_ray.models.composers.lstm import LSTM
from compalign_ray.models.context import Context
from compalign_ray.models.fusion import Project
from compalign_ray.models.fusion.consensus import Consensus, ConsensusSettings
from compalign_ray.models.settings import number, setting, whole
from compalign_ray.models.taggers.base import Tagger
from compalign_ray.models.taggers.frames import DISTANCES, TaggedBatch
from compalign_ray.models.taggers.spelling import TRAITS
from compalign_ray.models.thesis.align_embed import word_latents, word_phases

SPELLING_ROWS = 2**14
SPELLING_WIDTH = 64
SPELLED = [TRAITS.index(name) for name in TRAITS if name not in ("word", "lower", "prefix4", "suffix5")]
"""The traits that many words share. One that nearly names its word would be learned by heart."""
CRF_PACE = 5.0


@dataclass(frozen=True, kw_only=True)
class TaggerSettings(StackSettings):
    layers: int = setting(1, whole(0, 16))
    word_dropout: float = setting(0.05, number(0, 0.95))
    """The share of training tokens that lose their vectors, and so are known only by their spelling and context."""


def _states(lstm: nn.Module, vectors: Tensor, texts: Texts) -> Tensor:
    """Return an `LSTM`'s state at every token."""
    return torch.cat([part.every for part in lstm(vectors, texts)])


def _as_texts(lengths: np.ndarray, device: torch.device) -> Texts:
    """Return texts in which each token has a vector of its own."""
    places = np.arange(lengths.sum())
    return Texts(places, places, lengths, device)


class PredicateReader(nn.Module):
    """Maps the states of the tokens to those of the rows, each of which has seen its own predicate."""

    def __init__(self, width: int, settings: TaggerSettings) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.input_dropout)
        self.token = nn.Linear(width, settings.hidden)
        self.predicate = nn.Linear(width, settings.hidden, bias=False)
        self.distance = nn.Embedding(DISTANCES, settings.hidden)
        self.lstm = LSTM(settings.hidden, StackSettings(hidden=settings.hidden))
        self.width = self.lstm.width + settings.hidden

    def forward(self, states: Tensor, batch: TaggedBatch) -> Tensor:
        frames = batch.frames
        tokens, predicates, distances = batch.texts.send(
            frames.row_tokens, frames.row_tokens[frames.predicate_rows], frames.distances
        )
        states = self.dropout(states)
        # (rows, hidden)
        own = self.token(states).index_select(0, tokens)
        of_predicate = self.predicate(states).index_select(0, predicates)
        inputs = (own + of_predicate + self.distance(distances)).relu()
        read = _states(self.lstm, inputs, _as_texts(frames.frame_lengths, states.device))
        return torch.cat([read, own * of_predicate.tanh()], dim=1)


class BiLSTMTagger(Tagger):
    def __init__(self, context: Context) -> None:
        super().__init__(context, CRF_PACE)
        self.settings = settings = TaggerSettings.pick(context.params)
        self.views = context.views
        self.fusion = context.fusion()
        self.noise = context.input_noise()
        self.dropout = nn.Dropout(settings.input_dropout)
        width = 2 * settings.hidden
        self.words = nn.Linear(self.fusion.width, width)
        self.spelling = nn.EmbeddingBag(SPELLING_ROWS, SPELLING_WIDTH, mode="sum")
        nn.init.normal_(self.spelling.weight, std=0.02)
        self.spelled = nn.Linear(SPELLING_WIDTH, width, bias=False)
        self.lstms = nn.ModuleList(LSTM(width, replace(settings, layers=1)) for _ in range(settings.layers))
        self.predicates = PredicateReader(width, settings) if context.tagging.predicates else None
        self.head = context.head(self.predicates.width if self.predicates else width)
        if isinstance(self.fusion, Project):
            consensus = ConsensusSettings.pick(context.params)
            self.consensus = Consensus(len(self.views.widths), self.fusion.latent, consensus)

    def scores(self, batch: TaggedBatch) -> Tensor:
        # (tokens, 2 · hidden)
        states = self._tokens(batch)
        sentences = _as_texts(batch.texts.lengths, states.device)
        for lstm in self.lstms:
            states = states + _states(lstm, states, sentences)
        if self.predicates:
            states = self.predicates(states, batch)
        if batch.text_vectors is None:
            return self.head(states)
        return self.head(states, batch.text_vectors[batch.texts.tensor(batch.frames.row_sentences)])

    def _tokens(self, batch: TaggedBatch) -> Tensor:
        words, texts = self.noise(self.fusion(self.views(batch.texts)), batch.texts)
        frames = batch.frames
        traits = (frames.spellings[frames.words][:, SPELLED] % SPELLING_ROWS).astype(np.int64)
        index, rows = batch.texts.send(np.asarray(texts.index), traits)
        vectors = self.words(self.dropout(words)).index_select(0, index)
        if self.training:
            vectors = vectors * (torch.rand_like(vectors[:, :1]) >= self.settings.word_dropout)
        return vectors + self.spelled(self.dropout(self.spelling(rows)))

    def phases(self) -> list[Phase]:
        aligning = word_phases(self.consensus, self.views, self.fusion) if isinstance(self.fusion, Project) else []
        return aligning + super().phases()

    def pictures(self, batch: TaggedBatch) -> dict[str, Tensor]:
        return word_latents(self.views, self.fusion, batch).pictures() if isinstance(self.fusion, Project) else {}
