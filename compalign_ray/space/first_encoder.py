"""Choose and fetch the encoder of a first space."""

import os
from dataclasses import dataclass

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.progress import Reporter
from compalign_ray.training import cards

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_ON_CARD = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ON_CARD = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
LARGE_CARD_BYTES = 10 * 10**9


@dataclass(frozen=True)
class FoundEncoder:
    source: str
    """Its name on the hub, or its folder."""
    layers: int | None
    """None if only sentence-transformers can run it, so that it gives no view of tokens and cannot be fine-tuned."""


def has_large_card() -> bool:
    """Say whether this machine has a GPU with room to fine-tune a base-sized encoder."""
    return cards.inspect_card().memory >= LARGE_CARD_BYTES


def _default_encoder(language: str) -> str:
    if has_large_card():
        return ENGLISH_ON_CARD if language == "en" else MULTILINGUAL_ON_CARD
    return ENGLISH if language == "en" else MULTILINGUAL


def find_encoder(named: str | None, language: str, reporter: Reporter) -> FoundEncoder | None:
    """Download the encoder now, so that a run's budget does not pay for it. If the default cannot be had, say so."""
    from compalign_ray.encoders.files import locate
    from compalign_ray.encoders.layout import NeedsSentenceTransformers

    if named and "://" in named:
        raise InputError("--encoder takes a name on the Hugging Face hub or a local folder, and not an address.")
    source = named or _default_encoder(language)
    if named and os.path.isdir(named):
        source = os.path.abspath(named)
    try:
        return FoundEncoder(source, locate(source, None, reporter).layout.layers)
    except NeedsSentenceTransformers:
        return FoundEncoder(source, None)
    except CompalignError as error:
        if not named:
            reporter.note(
                f"{error}\nSo this space uses no encoder, and runs offline. With one, scores are mostly higher."
            )
            return None
        # The space may be meant for a cluster that has the encoder.
        reporter.note(f"{error}\nThe space names it all the same, for its vectors of whole texts.")
        return FoundEncoder(source, None)
