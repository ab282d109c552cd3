"""One entry of a space's `embeddings`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from compalign_ray.errors import suggest
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.models.inputs import DOC2VEC, ENCODER, LEARNED, TEXT_LEVEL, TOKENS, WORDS
from compalign_ray.section import Count, Section, SpaceFault

ENCODER_KEYS = ("encoder", "tokens", "words")
"""The keys that name a Hugging Face encoder."""
_ENCODER_OPTIONS = ("layer", "prefix", "revision")
_OPTIONS = {
    "catalogue": (),
    "path": ("pickle", "strip_prefix"),
    "spacy": (),
    "train": ("dim", "epochs", "window", "min_count", "unlabelled"),
    "learn": (),
    "encoder": (*_ENCODER_OPTIONS, "max_length", "keep_end"),
    "tokens": (*_ENCODER_OPTIONS, "max_length", "keep_end"),
    "words": _ENCODER_OPTIONS,
}


def _check_layer(value: Any) -> Any:
    layers = value if isinstance(value, list | tuple) else [value]
    if not layers or any(type(layer) is not int for layer in layers):
        raise ValueError("Give a layer's number: 0 is the embeddings, and -1 the last. `encoder` also takes a list.")
    return value


class ViewSpec(Section):
    catalogue: str | None = None
    path: str | None = None
    pickle: bool = False
    strip_prefix: str = ""
    """Only the file's keys that start with this count, and they lose it."""
    spacy: str | None = None
    train: Literal["word2vec", "fasttext", "doc2vec"] | None = None
    dim: Annotated[Count, Field(le=4096)] = 100
    epochs: Count = 5
    window: Count = 5
    min_count: Count = 2
    unlabelled: bool = False
    """Whether a trained view also learns from `task.unlabelled`."""
    learn: Annotated[Count, Field(le=4096)] | None = None
    encoder: str | None = None
    tokens: str | None = None
    words: str | None = None
    layer: Annotated[int | tuple[int, ...] | None, BeforeValidator(_check_layer)] = None
    prefix: str | None = None
    revision: str | None = None
    max_length: Count | None = None
    keep_end: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of a cut text's pieces that comes from its end."""

    @property
    def kind(self) -> str:
        """One of the kinds of view in `models.inputs`."""
        if self.encoder is not None:
            return ENCODER
        if self.tokens is not None:
            return TOKENS
        if self.learn:
            return LEARNED
        return DOC2VEC if self.train == "doc2vec" else WORDS

    @property
    def text_kind(self) -> str | None:
        """Its kind, if it gives a whole text one vector."""
        return self.kind if self.kind in TEXT_LEVEL else None

    @property
    def encoder_name(self) -> str | None:
        """The name or the folder of the encoder that it comes from, if it comes from one."""
        return next((name for key in ENCODER_KEYS if (name := getattr(self, key)) is not None), None)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in _OPTIONS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(
                "Give exactly one of a catalogue name, path, spacy, train, learn, encoder, tokens and words."
            )
        if strays := self.model_dump(exclude_defaults=True).keys() - {*kinds, *_OPTIONS[kinds[0]]}:
            raise ValueError(SpaceFault((min(strays),), f"It does not go with `{kinds[0]}`. Remove it."))
        if isinstance(self.layer, tuple) and self.encoder is None:
            raise ValueError(SpaceFault(("layer",), f"`{kinds[0]}` takes one layer. Give each layer its own view."))
        if self.keep_end and self.max_length is None:
            raise ValueError(SpaceFault(("keep_end",), "It says where a text is cut, so give `max_length` too."))
        if self.catalogue is not None and self.catalogue not in VECTORS:
            raise ValueError(
                f"{self.catalogue!r} is not in the catalogue. {suggest(self.catalogue, VECTORS)} "
                f"For a file of your own, write {{path: {self.catalogue}}}."
            )
        return self
