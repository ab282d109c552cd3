"""The models that a search space can name."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from compalign_ray.errors import suggest
from compalign_ray.models.align_attention import AlignAttention
from compalign_ray.models.align_embed import AlignEmbed
from compalign_ray.models.attentional_lstm import AttentionalLSTM, AttentionSettings
from compalign_ray.models.base import Model
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.consensus import ConsensusSettings
from compalign_ray.models.fusion import Concatenate, LatentSettings, Project
from compalign_ray.models.heads import ClassHead, HeadSettings
from compalign_ray.models.settings import Params, Settings
from compalign_ray.models.views import Views, ViewSettings


@dataclass(frozen=True)
class Context:
    """What a model is built from."""

    params: Params
    views: Views
    classes: int

    def head(self, width: int) -> ClassHead:
        siamese = self.params.get("pairing") == "siamese"
        return ClassHead(width, self.classes, HeadSettings.pick(self.params), siamese=siamese)


@dataclass(frozen=True)
class Entry:
    build: Callable[[Context], Model]
    settings: tuple[type[Settings], ...]
    """The parameters that it declares. Any other is dropped from its trials."""
    revision: int = 1
    """Part of each trial's id. Raise it when the same parameters would give other numbers."""


def _lstm_classify(context: Context) -> Model:
    fusion = Concatenate(context.views.widths)
    composer = AttentionalLSTM(fusion.width, AttentionSettings.pick(context.params))
    return Classifier(context.views, fusion, composer, context.head(composer.width))


def _align_embed(context: Context, *, shared: bool) -> Model:
    encoders = Project(context.views.widths, LatentSettings.pick(context.params).latent, shared=shared)
    composer = AttentionalLSTM(encoders.width, AttentionSettings.pick(context.params))
    head = context.head(composer.width)
    return AlignEmbed(context.views, encoders, composer, head, ConsensusSettings.pick(context.params))


def _align_attention(context: Context, *, shared: bool) -> Model:
    widths, settings = context.views.widths, AttentionSettings.pick(context.params)
    composers = [AttentionalLSTM(width, settings) for width in ([max(widths)] if shared else widths)]
    head = context.head(composers[0].width * len(widths))
    return AlignAttention(context.views, composers, head, ConsensusSettings.pick(context.params))


_ATTENTIONAL = (ViewSettings, AttentionSettings, HeadSettings)
_ALIGN_EMBED = (*_ATTENTIONAL, LatentSettings, ConsensusSettings)
_ALIGN_ATTENTION = (*_ATTENTIONAL, ConsensusSettings)

CATALOGUE = {
    "lstm-classify": Entry(_lstm_classify, _ATTENTIONAL),
    "align-embed-shared": Entry(partial(_align_embed, shared=True), _ALIGN_EMBED),
    "align-embed-separate": Entry(partial(_align_embed, shared=False), _ALIGN_EMBED),
    "align-attention-shared": Entry(partial(_align_attention, shared=True), _ALIGN_ATTENTION),
    "align-attention-separate": Entry(partial(_align_attention, shared=False), _ALIGN_ATTENTION),
}


def find_model(name: str) -> Entry:
    """A name from the catalogue, or `package.module:entry` for a user's own. Raises ValueError."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    module, colon, attribute = name.partition(":")
    if not colon:
        raise ValueError(suggest(name, CATALOGUE))
    try:
        entry = getattr(importlib.import_module(module), attribute, None)
    except Exception as error:  # whatever the user's module raises
        raise ValueError(f"Importing {module} failed ({error!r}). Put it beside the space, or install it.") from None
    if not isinstance(entry, Entry):
        raise ValueError(f"{module} has no `{attribute} = Entry(…)`.")
    return entry
