"""How a model presents itself to the catalogue, and what it is built from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.composer import Composer
from compalign_ray.models.composers.entities import WithEntities
from compalign_ray.models.fusion import Average, Concatenate, DynamicMeta, Fusion, FusionSettings, Project, Reduce
from compalign_ray.models.fusion.consensus import ConsensusSettings
from compalign_ray.models.heads import ClassHead, HeadSettings
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.models.settings import Params, Settings
from compalign_ray.models.thesis.align_embed import AlignEmbed
from compalign_ray.models.views import Views

FITTED_WORDS = 20_000
"""SVD and generalised CCA are fitted to this many of the commonest training words."""


@dataclass(frozen=True)
class Context:
    """What a model is built from."""

    params: Params
    views: Views
    classes: int
    folded: np.ndarray
    """For each word's id, that of the first word which differs from it only in case."""
    train: Callable[[], Texts] | None
    """Makes the training texts. None when the model is built only to have its weights loaded."""
    siamese: bool = False
    """Each example is two texts, one after the other."""
    graded: bool = False
    """The classes are the steps of a scale."""
    entities: bool = False
    text_width: int = 0
    """Of the text-level views, which the head reads beside each root."""
    inventory: Inventory = field(default_factory=Inventory)

    def head(self, width: int) -> ClassHead:
        settings = HeadSettings.pick(self.params)
        return ClassHead(width + self.text_width, self.classes, settings, siamese=self.siamese, graded=self.graded)

    def fusion(self) -> Fusion:
        """The one that the parameters of `FusionSettings` choose."""
        settings, widths = FusionSettings.pick(self.params), self.views.widths
        width = settings.latent * len(widths)
        if settings.fusion in ("concatenate", "average"):
            return Average(widths) if settings.fusion == "average" else Concatenate(widths)
        if settings.fusion == "dme":
            return DynamicMeta(widths, width)
        if settings.fusion.startswith("consensus"):
            return Project(widths, settings.latent, shared=settings.fusion == "consensus-shared")
        fusion = Reduce(widths, width, whiten=settings.fusion == "gcca")
        if self.train:
            texts = self.train()
            commonest = np.sort(np.argsort(-np.bincount(texts.index), kind="stable")[:FITTED_WORDS])
            fusion.fit(self.views.to(texts.device)(replace(texts, words=texts.words[commonest])))
        return fusion

    def composer(self, make: Callable[[int], Composer], width: int) -> Composer:
        """A composer for words of that width, which is told of the task's entities if there are any."""
        return WithEntities(width, make, self.params.get("input_dropout", 0.0)) if self.entities else make(width)

    def classifier(self, composer: Callable[[int], Composer], fusion: Fusion | None = None) -> Model:
        """A fusion, a composer made for its width, and the head. Projected views are aligned by consensus."""
        fusion = fusion or self.fusion()
        made = self.composer(composer, fusion.width)
        if isinstance(fusion, Project):
            return AlignEmbed(self.views, fusion, made, self.head(made.width), ConsensusSettings.pick(self.params))
        return Classifier(self.views, fusion, made, self.head(made.width))


@dataclass(frozen=True)
class Entry:
    build: Callable[[Context], Model]
    settings: tuple[type[Settings], ...]
    """The parameters that it declares. Any other is dropped from its trials."""
    revision: int = 1
    """Part of each trial's id. Raise it when the same parameters would give other numbers."""
    uses_views: bool = True
    defaults: Params = field(default_factory=dict)
    """Where its own differ from those of the parameters."""
    trees: Literal["binary", "categorised", "any"] | None = None
    """What it needs in `Texts.trees`: binary trees, those with categories, or trees of any branching."""
    text_view: Literal["encoder", "doc2vec"] | None = None
    """It reads no words, but only text-level views of this kind."""
    parses: Literal["conllu", "brackets"] | None = None
    """It is a parser, for tasks of this format."""
