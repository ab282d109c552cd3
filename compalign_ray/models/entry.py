"""How a model presents itself to the catalogue, and what it is built from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.composer import Composer
from compalign_ray.models.fusion import (
    Average,
    Concatenate,
    DynamicMeta,
    Fusion,
    FusionSettings,
    Reduce,
)
from compalign_ray.models.heads import ClassHead, HeadSettings
from compalign_ray.models.settings import Params, Settings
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

    @property
    def siamese(self) -> bool:
        return self.params.get("pairing") == "siamese"

    def head(self, width: int) -> ClassHead:
        return ClassHead(width, self.classes, HeadSettings.pick(self.params), siamese=self.siamese)

    def fusion(self) -> Fusion:
        """The one that the parameters of `FusionSettings` choose."""
        settings, widths = FusionSettings.pick(self.params), self.views.widths
        width = settings.latent * len(widths)
        if settings.fusion in ("concatenate", "average"):
            return Average(widths) if settings.fusion == "average" else Concatenate(widths)
        if settings.fusion == "dme":
            return DynamicMeta(widths, width)
        fusion = Reduce(widths, width, whiten=settings.fusion == "gcca")
        if self.train:
            texts = self.train()
            commonest = np.sort(np.argsort(-np.bincount(texts.index), kind="stable")[:FITTED_WORDS])
            fusion.fit(self.views.to(texts.device)(replace(texts, words=texts.words[commonest])))
        return fusion

    def classifier(self, composer: Callable[[int], Composer]) -> Model:
        """That fusion, a composer made for its width, and the head."""
        fusion = self.fusion()
        made = composer(fusion.width)
        return Classifier(self.views, fusion, made, self.head(made.width))


@dataclass(frozen=True)
class Entry:
    build: Callable[[Context], Model]
    settings: tuple[type[Settings], ...]
    """The parameters that it declares. Any other is dropped from its trials."""
    revision: int = 1
    """Part of each trial's id. Raise it when the same parameters would give other numbers."""
    uses_views: bool = True
