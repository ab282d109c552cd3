"""What a model reads. Preparation makes only what the models of a space ask for."""

from dataclasses import dataclass

WORDS = "words"
"""The kind of view that gives each word one vector, wherever it stands."""
LEARNED = "learned"
"""The kind of view whose word vectors are learned with the model."""
TOKENS = "tokens"
"""The kind of view that gives each token a vector in its context, from a pretrained encoder."""
ENCODER = "encoder"
"""The kind of view that gives a whole text one vector, from a pretrained encoder."""
DOC2VEC = "doc2vec"
"""The kind of view that gives a whole text one vector, trained on the study's own text."""
TEXT_LEVEL = (ENCODER, DOC2VEC)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    views: tuple[str, ...] = ()
    """The kinds of view of which a trial needs at least one. A model that reads no view names none."""
    beside: tuple[str, ...] = ()
    """Further kinds of view that the model reads if a trial has them."""
    whole_texts: bool = False
    """Whether it reads each text as one, so that a text cannot be cut into windows or phrases, or joined to another."""
    raw_text: bool = False
    """Whether it reads the texts as they were written, in `Batch.raw`."""
    tokens: bool = True
    """False if it needs no tokens of new texts, which then are not cut into any."""
    label_names: bool = False
    """Whether it also trains on the labels' names, which are a split of their own."""
    fine_tunes: bool = False
    """Whether it trains the encoders that its views name, and so reads `Batch.pieces` and none of their vectors."""


WORD_VECTORS = Inputs(views=(WORDS, LEARNED, TOKENS), beside=TEXT_LEVEL)
WORD_IDS = Inputs()
RAW_TEXT = Inputs(whole_texts=True, raw_text=True)
FROZEN_VECTORS = Inputs(views=(ENCODER, TOKENS, WORDS, DOC2VEC), whole_texts=True)
ENCODERS = Inputs(views=(ENCODER, TOKENS), whole_texts=True, fine_tunes=True)


def text_vectors(kind: str) -> Inputs:
    """Declare a model that reads only text-level views of one kind."""
    return Inputs(views=(kind,), whole_texts=True)
