"""Find the encoders that a space names, as the study's earlier runs found them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import pyarrow as pa

from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.files import EncoderFiles, EncoderFolder, find_folder
from compalign_ray.encoders.layout import NeedsSentenceTransformers
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import InputError
from compalign_ray.preparation.precision import choose_precision, local_card_precision, processor_has_bfloat16
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import Space
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.store.migration import encoders as migration
from compalign_ray.vectors.sentence_encoder import SentenceEncoder


class EncoderSources:
    """A study keeps to the revisions and the precision that it first resolved, unless its space names others."""

    def __init__(self, space: Space, before: Mapping[str, Any] | None, reporter: Reporter) -> None:
        self.specs = space.embeddings
        self.record: dict[str, dict[str, Any]] = dict((before or {}).get("encoders", {}))
        """For each view: its `source` and `revision`, and a `runner` if the study is bound to one."""
        self._find_folder = cache(lambda source, revision: find_folder(source, revision, reporter))
        self._found_files: dict[str, EncoderFiles] = {}
        self._reporter = reporter
        self.precision = choose_precision(space, before)
        if self.precision == "bfloat16" and local_card_precision() != "bfloat16" and not processor_has_bfloat16():
            reporter.note("This machine has no bfloat16 instructions, so here `precision: float32` would be faster.")
        self.may_use_card = bool(space.resources.gpu)

    def needs_sentence_transformers(self, name: str) -> bool:
        """Say whether that library itself runs a view, because the model or the study's record asks for it."""
        spec = self.specs[name]
        if spec.encoder is None or spec != ViewSpec(encoder=spec.encoder):
            return False
        self._folder(name)
        if self.record[name].get("runner") == "sentence-transformers":
            return True
        try:
            self._files(name)
        except NeedsSentenceTransformers:
            return True
        return False

    def sentence_encoder(self, name: str) -> SentenceEncoder:
        folder = self._folder(name)
        with _naming(name), self._reporter.stage(f"Loading {folder.source}"):
            encoder = SentenceEncoder(folder.source, folder.revision, may_use_card=self.may_use_card)
            encoder.identity = migration.kept_identity(self.record[name], encoder.network) or folder.whole_identity()
        return encoder

    def view(self, name: str) -> EncoderView:
        spec = self.specs[name]
        files = self._files(name)
        view = EncoderView(
            files=files,
            kind=spec.kind,
            layers=files.layer_numbers(spec.layer),
            prefix=files.prefix if spec.prefix is None else spec.prefix,
            max_length=spec.max_length,
            keep_end=spec.keep_end,
            precision=self.precision,
            may_use_card=self.may_use_card,
        )
        if spec.prefix or spec.max_length:  # which may leave no room for the text
            Tokenizer(files).split([], view.prefix, view.max_length)
        return view

    def pooled_key(self, name: str, view: EncoderView, texts: pa.Array) -> list[Any]:
        """Return what a split's pooled vectors depend on."""
        load = partial(SentenceEncoder, str(view.files.folder), may_use_card=self.may_use_card)
        content = content_key(texts)
        kept = migration.kept_pooled_key(self.record[name], view, texts, content, load, partial(Tokenizer, view.files))
        return kept or [*view.identity, content]

    def _folder(self, name: str) -> EncoderFolder:
        """Find a view's encoder, and record which one it is."""
        spec = self.specs[name]
        known = self.record.get(name, {})
        is_same = known.get("source") == spec.encoder_name
        with _naming(name):
            folder = self._find_folder(spec.encoder_name, spec.revision or (known.get("revision") if is_same else None))
        if folder.revision and not is_same:  # another folder, on the other hand, may be the same one after a move
            known = {}
        self.record[name] = known | {"source": folder.source, "revision": folder.revision}
        return folder

    def _files(self, name: str) -> EncoderFiles:
        if name not in self._found_files:
            folder = self._folder(name)
            with _naming(name):
                self._found_files[name] = folder.files(migration.kept_layout(self.record[name], folder.path))
        return self._found_files[name]


@contextmanager
def _naming(view: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"embeddings.{view}: {error}") from None
