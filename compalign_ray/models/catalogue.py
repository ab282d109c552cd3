"""The models that a search space can name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from compalign_ray.models.base import Model
from compalign_ray.models.composer import Composer, ComposerSettings, StackSettings
from compalign_ray.models.composers.attentional_lstm import AttentionalLSTM, AttentionSettings
from compalign_ray.models.composers.bilstm_max import BiLSTMMax
from compalign_ray.models.composers.cnn import CNN
from compalign_ray.models.composers.last_state import LastState
from compalign_ray.models.composers.sum_of_words import SumOfWords
from compalign_ray.models.context import Context
from compalign_ray.models.contrastive import ContrastiveTuned, Prototypes, PrototypeSettings
from compalign_ray.models.controls.probe import LinearProbe
from compalign_ray.models.controls.text_level import TextLevel
from compalign_ray.models.controls.tfidf import TfidfLinear
from compalign_ray.models.entry import ARCS, SPANS, TAGS, Entry
from compalign_ray.models.fine_tuned import FineTuned
from compalign_ray.models.fusion import FusionSettings, LatentSettings, Project
from compalign_ray.models.fusion.consensus import ConsensusSettings
from compalign_ray.models.heads import ClassHead, HeadSettings
from compalign_ray.models.input_noise import InputNoiseSettings
from compalign_ray.models.inputs import (
    DOC2VEC,
    ENCODER,
    ENCODERS,
    FROZEN_VECTORS,
    RAW_TEXT,
    WORD_IDS,
    WORD_VECTORS,
    text_vectors,
)
from compalign_ray.models.parsers.base import ParserSettings
from compalign_ray.models.parsers.controls import LikeliestTree, RightBranching
from compalign_ray.models.parsers.cvg import CandidateSettings, Reranker
from compalign_ray.models.parsers.scored import BeamSettings, MarginSettings, ScoredTreeParser
from compalign_ray.models.parsers.transition import TransitionParser, TransitionSettings
from compalign_ray.models.quick_tuned import FastHead, QuickTuned, UpperLayerSettings
from compalign_ray.models.settings import Settings
from compalign_ray.models.taggers.bilstm import BiLSTMTagger, TaggerSettings
from compalign_ray.models.taggers.feature_crf import FeatureCrf
from compalign_ray.models.taggers.tuned import TunedTagger
from compalign_ray.models.thesis.align_attention import AlignAttention
from compalign_ray.models.trees.child_sum_tree_lstm import ChildSumTreeLSTM
from compalign_ray.models.trees.deep_tree_rnn import DeepSettings, DeepTreeRNN
from compalign_ray.models.trees.mv_rnn import MVRNN, MatrixSettings
from compalign_ray.models.trees.rntn import RNTN
from compalign_ray.models.trees.start import StartSettings
from compalign_ray.models.trees.su_rnn import SURNN
from compalign_ray.models.trees.tree_lstm import TreeLSTM
from compalign_ray.models.trees.tree_rnn import TreeRNN
from compalign_ray.models.views import ViewSettings

_WORDS = (ViewSettings, InputNoiseSettings)
_WHOLE_TEXTS = (InputNoiseSettings, HeadSettings)


def _composed(composer: Callable[[int, Any], Composer], settings: type[Settings], **declared: Any) -> Entry:
    """Declare a composer that takes any fusion. `declared` holds further fields of its entry."""

    def build(context: Context) -> Model:
        return context.classifier(lambda width: composer(width, settings.pick(context.params)))

    return Entry(build, (*_WORDS, FusionSettings, settings, HeadSettings), **declared)


def _mv_rnn(context: Context) -> Model:
    settings = MatrixSettings.pick(context.params)
    return context.classifier(partial(MVRNN, settings=settings, train_words=context.train_words))


def _text_level(context: Context) -> Model:
    return TextLevel(context.head(0), context.input_noise())


def _ngram_linear(context: Context) -> Model:
    from compalign_ray.models.controls.ngrams import NgramLinear  # it needs scikit-learn

    return NgramLinear(context.classes, siamese=context.siamese, text_parts=context.text_parts)


def _bigram_linear(context: Context) -> Model:
    from compalign_ray.models.controls.ngrams import BigramLinear  # it needs scikit-learn

    return BigramLinear(context.classes, siamese=context.siamese, text_parts=context.text_parts)


def _nb_linear(context: Context) -> Model:
    from compalign_ray.models.controls.naive_bayes import NaiveBayesLinear  # it needs scikit-learn

    return NaiveBayesLinear(context.classes, siamese=context.siamese, text_parts=context.text_parts)


def _linear_probe(context: Context) -> Model:
    return LinearProbe(context.views, context.text_width, siamese=context.siamese)


def _encoders(context: Context) -> tuple[list[Any], int]:
    """Load the encoders that a trial trains, and add up their widths."""
    encoders: list[Any] = [load() for load in context.encoders]
    return encoders, sum(encoder.width for encoder in encoders)


def _encoder_head(context: Context, width: int) -> ClassHead:
    # An encoder reads a pair as one sequence.
    return replace(context, siamese=False).head(width)


def _fine_tune(context: Context) -> Model:
    encoders, width = _encoders(context)
    return FineTuned(encoders, _encoder_head(context, width), context.input_noise())


def _quick_tune(context: Context) -> Model:
    encoders, width = _encoders(context)
    head = FastHead(_encoder_head(context, width))
    return QuickTuned(encoders, head, context.input_noise(), UpperLayerSettings.pick(context.params))


def _contrastive_tune(context: Context) -> Model:
    encoders, width = _encoders(context)
    head = Prototypes(width, context.classes, PrototypeSettings.pick(context.params))
    head.feature_term = context.feature_term(width)
    return ContrastiveTuned(encoders, head, context.input_noise(), UpperLayerSettings.pick(context.params))


def _align_embed(context: Context, *, shared: bool) -> Model:
    encoders = Project(context.views.widths, LatentSettings.pick(context.params).latent, shared=shared)
    return context.classifier(partial(AttentionalLSTM, settings=AttentionSettings.pick(context.params)), encoders)


def _align_attention(context: Context, *, shared: bool) -> Model:
    widths = context.views.widths
    make = partial(AttentionalLSTM, settings=AttentionSettings.pick(context.params))
    composers = [context.composer(make, width) for width in ([max(widths)] if shared else widths)]
    head = context.head(composers[0].width * len(widths))
    return AlignAttention(context.views, composers, head, ConsensusSettings.pick(context.params), context.input_noise())


_ATTENTIONAL = (*_WORDS, AttentionSettings, HeadSettings)
_ALIGN_EMBED = (*_ATTENTIONAL, LatentSettings, ConsensusSettings)
_ALIGN_ATTENTION = (*_ATTENTIONAL, ConsensusSettings)
_PARSER = (*_WORDS, FusionSettings, ParserSettings)
_WORDS_ALONE = replace(WORD_VECTORS, beside=())
_THESIS = {"lr": 2e-3, "input_dropout": 0.3}
_LECTURE = {**_THESIS, "lr_decay": 0.8, "batch_size": 32}
_PARSING = {"lr": 2e-3, "lr_decay": 0.8, "batch_size": 32, "input_dropout": 0.2}
"""Defaults, chosen on the dev splits of IMDB, of SST and of UD English EWT."""
_TAGGING = {"lr": 2e-3, "lr_decay": 0.9, "average_weights": True, "batch_size": 16}
_TAGGING |= {"input_dropout": 0.25, "dropout": 0.2}
_CONVEX: dict[str, Any] = {"learner": "convex", "deterministic": True}
_UNTRAINED: dict[str, Any] = {"inputs": WORD_IDS, "output": SPANS, "ranges": {}, "uses_gpu": False}
_TUNES_ENCODERS: dict[str, Any] = {"inputs": ENCODERS, "learner": "fine-tuner"}
_FINE_TUNING = {"batch_size": 32, "weight_decay": 0.01, "clip": 1.0, "dropout": 0.1}


def _head_alone(view_kind: str) -> Entry:
    return Entry(_text_level, _WHOLE_TEXTS, inputs=text_vectors(view_kind), defaults={"lr": 3e-3}, uses_gpu=False)


def _reranker(*, tied: bool) -> Entry:
    settings = (*_PARSER, MarginSettings, CandidateSettings)
    defaults = _PARSING | {"hidden": 24}
    return Entry(partial(Reranker, tied=tied), settings, inputs=_WORDS_ALONE, output=SPANS, defaults=defaults)


CATALOGUE = {
    "lstm-classify": _composed(AttentionalLSTM, AttentionSettings, defaults=_THESIS),
    "align-embed-shared": Entry(partial(_align_embed, shared=True), _ALIGN_EMBED, defaults=_THESIS),
    "align-embed-separate": Entry(partial(_align_embed, shared=False), _ALIGN_EMBED, defaults=_THESIS),
    "align-attention-shared": Entry(partial(_align_attention, shared=True), _ALIGN_ATTENTION, defaults=_THESIS),
    "align-attention-separate": Entry(partial(_align_attention, shared=False), _ALIGN_ATTENTION, defaults=_THESIS),
    "tree-rnn": _composed(TreeRNN, StartSettings, trees="binary", defaults=_LECTURE | {"hidden": 64}),
    "su-rnn": _composed(SURNN, ComposerSettings, trees="categorised", defaults=_LECTURE | {"hidden": 32}),
    "mv-rnn": Entry(
        _mv_rnn,
        (*_WORDS, FusionSettings, MatrixSettings, HeadSettings),
        trees="binary",
        defaults=_LECTURE | {"hidden": 24},
    ),
    "rntn": _composed(RNTN, StartSettings, trees="binary", defaults=_LECTURE | {"hidden": 32}),
    "deep-tree-rnn": _composed(
        DeepTreeRNN, DeepSettings, trees="binary", defaults=_LECTURE | {"hidden": 96, "layers": 3}
    ),
    "tree-lstm": _composed(TreeLSTM, ComposerSettings, trees="binary", defaults=_LECTURE),
    "child-sum-tree-lstm": _composed(ChildSumTreeLSTM, ComposerSettings, trees="any", defaults=_LECTURE),
    "lstm": _composed(LastState, StackSettings, defaults=_LECTURE),
    "cnn": _composed(CNN, ComposerSettings, revision=2, defaults=_LECTURE | {"hidden": 64}),
    "bilstm-max": _composed(BiLSTMMax, StackSettings, revision=2, defaults=_THESIS),
    # Most phrases are short and neutral, which misleads a model that cannot tell a phrase from a sentence.
    "sum-of-words": _composed(lambda width, _: SumOfWords(width), Settings, defaults={"lr": 5e-3, "phrases": False}),
    "paragraph-vector": _head_alone(DOC2VEC),
    "sentence-encoder": _head_alone(ENCODER),
    "ngram-linear": Entry(_ngram_linear, (), revision=2, inputs=RAW_TEXT, uses_gpu=False, **_CONVEX),
    "bigram-linear": Entry(_bigram_linear, (), revision=2, inputs=RAW_TEXT, uses_gpu=False, **_CONVEX),
    # Its features have seen the labels, so scores in folds of train would flatter it.
    "nb-linear": Entry(
        _nb_linear, (), inputs=RAW_TEXT, uses_gpu=False, needs_classes=True, learner="convex-on-dev", deterministic=True
    ),
    "linear-probe": Entry(_linear_probe, (), revision=2, inputs=FROZEN_VECTORS, **_CONVEX),
    "named-probe": Entry(_linear_probe, (), inputs=replace(text_vectors(ENCODER), label_names=True), **_CONVEX),
    "fine-tune": Entry(
        _fine_tune,
        _WHOLE_TEXTS,
        revision=2,
        defaults=_FINE_TUNING,
        other_builds={TAGS: partial(TunedTagger.of, quick=False)},
        **_TUNES_ENCODERS,
    ),
    "quick-tune": Entry(
        _quick_tune,
        (*_WHOLE_TEXTS, UpperLayerSettings),
        defaults=_FINE_TUNING | {"lr_factor": 3.0, "decay_epochs": 2, "select": "loss"},
        other_builds={TAGS: partial(TunedTagger.of, quick=True)},
        **_TUNES_ENCODERS,
    ),
    "contrastive-tune": Entry(
        _contrastive_tune,
        (InputNoiseSettings, PrototypeSettings, UpperLayerSettings),
        defaults=_FINE_TUNING | {"tuned_share": 1.0, "lr_factor": 2.5, "select": "loss"},
        needs_classes=True,
        **_TUNES_ENCODERS,
    ),
    "bilstm-tagger": Entry(
        BiLSTMTagger, (*_WORDS, FusionSettings, TaggerSettings, HeadSettings), output=TAGS, defaults=_TAGGING
    ),
    "feature-crf": Entry(
        FeatureCrf, (), inputs=WORD_IDS, output=TAGS, learner="crf-fitter", deterministic=True, uses_gpu=False
    ),
    "transition-parser": Entry(
        TransitionParser,
        (*_PARSER, TransitionSettings),
        inputs=_WORDS_ALONE,
        output=ARCS,
        defaults=_PARSING | {"hidden": 200, "dropout": 0.2},
    ),
    "scored-tree-parser": Entry(
        ScoredTreeParser,
        (*_PARSER, MarginSettings, BeamSettings),
        inputs=_WORDS_ALONE,
        output=SPANS,
        defaults=_PARSING | {"hidden": 64, "batch_size": 8, "lr": 4e-3},
        uses_gpu=False,  # its search chooses each merge on the host
    ),
    "cvg": _reranker(tied=False),
    "cvg-tied": _reranker(tied=True),
    "pcfg": Entry(lambda _: LikeliestTree(), (CandidateSettings,), **_UNTRAINED),
    "right-branching": Entry(lambda _: RightBranching(), (), **_UNTRAINED),
}


@dataclass(frozen=True)
class Retired:
    """A model that no space can name. Its stored trials still export, and its exports still predict."""

    entry: Entry
    successor: str
    """The model to name in its place."""


RETIRED = {"tfidf-linear": Retired(Entry(TfidfLinear, (), inputs=WORD_IDS, uses_gpu=False), "ngram-linear")}
