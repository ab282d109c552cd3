"""The models that a search space can name."""

import importlib
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from compalign_ray.errors import suggest
from compalign_ray.models.align_attention import AlignAttention
from compalign_ray.models.align_embed import AlignEmbed
from compalign_ray.models.attentional_lstm import AttentionalLSTM, AttentionSettings
from compalign_ray.models.base import Model
from compalign_ray.models.bilstm_max import BiLSTMMax
from compalign_ray.models.consensus import ConsensusSettings
from compalign_ray.models.entry import Context, Entry
from compalign_ray.models.fusion import (
    FusionSettings,
    LatentSettings,
    Project,
)
from compalign_ray.models.heads import HeadSettings
from compalign_ray.models.lstm import LSTMSettings
from compalign_ray.models.sum_of_words import SumOfWords
from compalign_ray.models.tfidf import TfidfLinear
from compalign_ray.models.views import ViewSettings


def _lstm_classify(context: Context) -> Model:
    return context.classifier(lambda width: AttentionalLSTM(width, AttentionSettings.pick(context.params)))


def _bilstm_max(context: Context) -> Model:
    return context.classifier(lambda width: BiLSTMMax(width, LSTMSettings.pick(context.params)))


def _tfidf_linear(context: Context) -> Model:
    train = context.train() if context.train else None
    return TfidfLinear(train, context.folded, context.classes, siamese=context.siamese)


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
    "lstm-classify": Entry(_lstm_classify, (*_ATTENTIONAL, FusionSettings)),
    "align-embed-shared": Entry(partial(_align_embed, shared=True), _ALIGN_EMBED),
    "align-embed-separate": Entry(partial(_align_embed, shared=False), _ALIGN_EMBED),
    "align-attention-shared": Entry(partial(_align_attention, shared=True), _ALIGN_ATTENTION),
    "align-attention-separate": Entry(partial(_align_attention, shared=False), _ALIGN_ATTENTION),
    "bilstm-max": Entry(_bilstm_max, (ViewSettings, FusionSettings, LSTMSettings, HeadSettings)),
    "sum-of-words": Entry(lambda context: context.classifier(SumOfWords), (ViewSettings, FusionSettings, HeadSettings)),
    "tfidf-linear": Entry(_tfidf_linear, (), uses_views=False),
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


def allow_own_models(names: Iterable[str], *folders: Path) -> None:
    """If a name is `module:entry`, let its module be found in `folders` or in the current one."""
    if any(":" in name for name in names):
        sys.path += [path for folder in (*folders, Path()) if (path := str(folder.absolute())) not in sys.path]
