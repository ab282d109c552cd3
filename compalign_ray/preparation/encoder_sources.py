"""Find the encoders that a space names, as the study's earlier runs found them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import pyarrow as pa

from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.files import EncoderFiles, locate
from compalign_ray.encoders.layout import UnsupportedModule
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached
from compalign_ray.preparation.precision import choose_precision, local_card_precision, processor_has_bfloat16
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import Space
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.vectors.sentence_encoder import SentenceEncoder

_MEASURED_AT_ONCE = 256


class EncoderSources:
    """A study keeps to the revisions and the precision that it first resolved, unless its space names others."""

    def __init__(self, space: Space, before: Mapping[str, Any] | None, reporter: Reporter) -> None:
        self.specs = space.embeddings
        self.record = _recorded(before)
        """For each view: its `source` and `revision`, and whether it is read `as_released`."""
        self.locate = cache(lambda source, revision: locate(source, revision, reporter))
        self.precision = choose_precision(space, before)
        if self.precision == "bfloat16" and local_card_precision() != "bfloat16" and not processor_has_bfloat16():
            reporter.note("This machine has no bfloat16 instructions, so here `precision: float32` would be faster.")
        self.may_use_card = bool(space.resources.gpu)

    def as_released(self, name: str) -> bool:
        """Say whether sentence-transformers itself has to run a view, cutting long texts as release 0.1 did.

        That is so for a view that the release stored, and for a model with modules that only that library has.
        """
        spec = self.specs[name]
        if spec.encoder is None or spec != ViewSpec(encoder=spec.encoder):
            return False
        if self.record.get(name, {}).get("as_released"):
            return True
        try:
            self._files(name)
        except UnsupportedModule:
            return True
        return False

    def view(self, name: str) -> EncoderView:
        spec = self.specs[name]
        files = self._files(name)
        self.record[name] = self.record.get(name, {}) | {"source": files.source, "revision": files.revision}
        view = EncoderView(
            files=files,
            kind=spec.kind,
            layers=files.layer_numbers(spec.layer),
            prefix=files.prefix if spec.prefix is None else spec.prefix,
            max_length=spec.max_length,
            precision=self.precision,
            may_use_card=self.may_use_card,
        )
        if spec.prefix or spec.max_length:  # which may leave no room for the text
            Tokenizer(files).split([], view.prefix, view.max_length)
        return view

    def _files(self, name: str) -> EncoderFiles:
        spec = self.specs[name]
        known = self.record.get(name, {})
        revision = spec.revision or (known.get("revision") if known.get("source") == spec.encoder_name else None)
        try:
            return self.locate(spec.encoder_name, revision)
        except InputError as error:
            raise type(error)(f"embeddings.{name}: {error}") from None


def _recorded(before: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    if before is None:
        return {}
    if "encoders" in before:
        return dict(before["encoders"])
    return {name: {"as_released": True} for name, view in before["space"]["embeddings"].items() if "encoder" in view}


def pooled_key(view: EncoderView, texts: pa.Array) -> list[Any]:
    """Return what a split's pooled vectors depend on. Where release 0.1 gave the same vectors, it had the same key."""
    files = view.files
    as_released = view.layers == files.layer_numbers(None) and view.precision == "float32"
    if as_released and view.prefix == files.own_prompt and view.max_length in (None, files.layout.limit):
        key = [_released_identity(files), content_key(texts)]
        return [*key, "windows"] if view.max_length is None and _any_too_long(view, texts.to_pylist()) else key
    return [*view.identity, content_key(texts)]


def _released_identity(files: EncoderFiles) -> str:
    def make() -> pa.Table:
        try:
            return pa.table({"identity": [SentenceEncoder(str(files.folder)).identity]})
        except InputError:  # the release could not load it either
            return pa.table({"identity": [files.identity]})

    return cached("encoder-files", (files.identity, files.own_prompt, "released"), make)["identity"][0].as_py()


def _any_too_long(view: EncoderView, texts: list[str]) -> bool:
    limit = view.files.layout.limit
    # A text has hardly more pieces than bytes, so most need no tokenizer.
    suspects = [text for text in texts if len((view.prefix + text).encode()) > limit - 8]
    if not suspects:
        return False
    suspects.sort(key=len, reverse=True)
    tokenizer = Tokenizer(view.files)
    room = limit - len(tokenizer.opening) - len(tokenizer.closing)
    chunks = (suspects[start : start + _MEASURED_AT_ONCE] for start in range(0, len(suspects), _MEASURED_AT_ONCE))
    return any(tokenizer.split(chunk, view.prefix).lengths.max() > room for chunk in chunks)
