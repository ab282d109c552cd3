"""What a model is built from, and the usual ways to assemble one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Texts
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.composer import Composer
from compalign_ray.models.composers.entities import WithEntities
from compalign_ray.models.features import PACE, PACE_BESIDE_ENCODER, FeatureTerm, NoFeatures
from compalign_ray.models.fusion import Fitted, Fusion, FusionSettings, Project, build_fusion
from compalign_ray.models.fusion.consensus import ConsensusSettings
from compalign_ray.models.fusion.plugged import PluggedFusion
from compalign_ray.models.heads import ClassHead, HeadSettings
from compalign_ray.models.input_noise import InputNoise, InputNoiseSettings, PluggedNoise, build_input_noise
from compalign_ray.models.own.parts import OwnFusion, OwnNoise
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.models.settings import Params
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.models.thesis.align_embed import AlignEmbed
from compalign_ray.models.views import Views

FITTED_WORDS = 20_000
"""SVD and the kinds of CCA are fitted to this many of the commonest training words."""


@dataclass(frozen=True)
class Context:
    """The argument of an entry's `build`."""

    params: Params
    views: Views
    classes: int
    folded: np.ndarray
    """For each word's id, the id of the first word that differs from it only in case."""
    train: Callable[[], Texts] | None
    """Makes the training texts. It is None when the model is built only to have its weights loaded."""
    siamese: bool = False
    """Whether each example is two texts, one after the other."""
    head_class: type[ClassHead] = ClassHead
    entities: bool = False
    text_width: int = 0
    """The width of the text-level views, which the head reads beside each root."""
    inventory: Inventory = field(default_factory=Inventory)
    encoders: Sequence[Callable[[], nn.Module]] = ()
    """Each loads an encoder that the trial trains."""
    feature_width: int = 0
    """The width of `Batch.features`."""
    text_parts: int = 1
    """The number of columns from which each text, or a pair's first, was joined."""
    train_words: int = 0
    """The number of training words, which have the lowest ids."""
    tagging: Tagging = field(default_factory=Tagging)
    """What the tags are, in a task of tagging."""

    def head(self, width: int) -> ClassHead:
        """Build the task's head over roots of that width."""
        settings = HeadSettings.pick(self.params)
        head = self.head_class(width + self.text_width, self.classes, settings, siamese=self.siamese)
        head.feature_term = self.feature_term(head.width)
        return head

    def feature_term(self, width: int) -> nn.Module:
        """Build what adds the features' part to the logits, given those, roots of that width, and the features."""
        if not self.feature_width:
            return NoFeatures()
        return FeatureTerm(width, self.feature_width, self.classes, PACE_BESIDE_ENCODER if self.encoders else PACE)

    def input_noise(self) -> InputNoise:
        if name := OwnNoise.name_in(self.params):
            return PluggedNoise(name, self.params)
        return build_input_noise(InputNoiseSettings.pick(self.params))

    def fusion(self) -> Fusion:
        """Build the fusion that the trial's parameters name."""
        if name := OwnFusion.name_in(self.params):
            return PluggedFusion(name, self.views.widths, self.params)
        fusion = build_fusion(self.views.widths, FusionSettings.pick(self.params))
        if isinstance(fusion, Fitted) and self.train:
            texts = self.train().commonest(FITTED_WORDS)
            fusion.fit(self.views.to(texts.device)(texts))
        return fusion

    def composer(self, make: Callable[[int], Composer], width: int) -> Composer:
        """Build a composer for words of that width, and tell it of the task's entities if there are any."""
        if self.entities:
            return WithEntities(width, make, self.params.get("input_dropout", 0.0))
        return make(width)

    def classifier(self, composer: Callable[[int], Composer], fusion: Fusion | None = None) -> Model:
        """Join a fusion, a composer made for its width, and the head. Projected views are aligned by consensus."""
        fusion = fusion or self.fusion()
        made = self.composer(composer, fusion.width)
        head = self.head(made.width)
        if isinstance(fusion, Project):
            return AlignEmbed(self.views, fusion, made, head, ConsensusSettings.pick(self.params), self.input_noise())
        return Classifier(self.views, fusion, made, head, self.input_noise())
