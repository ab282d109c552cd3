"""A view that comes from an encoder, with every option settled, and the work of computing such views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.encoders.network import load_network
from compalign_ray.encoders.token_pieces import token_pieces
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.models.inputs import ENCODER, TOKENS
from compalign_ray.models.pieces import Pieces


@dataclass(frozen=True, kw_only=True)
class EncoderView:
    files: EncoderFiles
    kind: str
    """ENCODER, TOKENS or WORDS, of `models.inputs`."""
    layers: tuple[int, ...]
    prefix: str
    max_length: int | None
    keep_end: float = 0.0
    precision: str = "float32"
    may_use_card: bool = True
    """False under `resources.gpu: 0`."""

    @property
    def width(self) -> int:
        return self.files.pooled_width(self.layers) if self.kind == ENCODER else self.files.layout.width

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float16 if self.kind == TOKENS else np.float32)

    @property
    def reading(self) -> tuple[Any, ...]:
        """How the encoder reads a text. Views that agree in this come from one pass."""
        reading = (self.files.identity, self.prefix, self.max_length or 0, self.precision)
        return (*reading, self.keep_end) if self.keep_end else reading  # stored trials' ids have no zero here

    @property
    def request(self) -> Request:
        return Request("tokens" if self.kind == TOKENS else "pooled", self.layers)

    @property
    def identity(self) -> list[Any]:
        """All but the texts that its vectors depend on. Their last bits also differ between processors."""
        return [*self.reading, self.kind, self.layers]

    def options(self) -> dict[str, Any]:
        """Return what an exported model has to store beside the encoder's files."""
        return {name: getattr(self, name) for name in ("kind", "layers", "prefix", "max_length", "keep_end")}

    def encoder(self, device: str = "auto") -> Encoder:
        """Load the frozen encoder."""
        return Encoder(self.files, self.precision, device if self.may_use_card else "cpu")

    def network(self, *, weights: bool = True) -> nn.Module:
        """Load the encoder for fine-tuning."""
        return load_network(self.files, weights, self.precision)

    def pieces(
        self, tokenizer: Tokenizer, texts: Sequence[str], *, paired: bool, tagged: Sequence[Sequence[str]] | None = None
    ) -> Pieces:
        """Cut texts for fine-tuning. If they are `paired`, each first text is followed by its second.

        `tagged` has each text's tokens, if those are to be tagged. No text is then cut short.
        """
        if tagged is not None:
            return token_pieces(tokenizer, texts, tagged, self.prefix)
        if paired:
            return tokenizer.pieces(texts[0::2], texts[1::2], self.prefix, self.max_length, self.keep_end)
        return tokenizer.pieces(texts, None, self.prefix, self.max_length, self.keep_end)


def encode_views(
    encoder: Encoder, views: Sequence[EncoderView], texts: Sequence[str], tokens: Sequence[Sequence[str]] | None
) -> list[np.ndarray]:
    """Compute pooled and token views of one `reading` in one pass."""
    first = views[0]
    requests = [view.request for view in views]
    return encoder.encode(texts, requests, tokens, first.prefix, first.max_length, first.keep_end)
