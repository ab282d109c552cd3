"""Cut texts into an encoder's pieces."""

from collections.abc import Sequence
from dataclasses import replace

from tokenizers import normalizers

from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.encoders.loading import load_tokenizer
from compalign_ray.encoders.splitting import SplitTexts, cut_texts, special_pieces, split_texts, valid_text
from compalign_ray.errors import InputError
from compalign_ray.models.pieces import Pieces


class Tokenizer:
    """An encoder's tokenizer. Wherever a prefix is None, the encoder's default is used."""

    def __init__(self, files: EncoderFiles) -> None:
        self.files = files
        self._backend = load_tokenizer(files.folder / files.layout.transformer, files.source).backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        if files.layout.lowercases:
            steps = [normalizers.Lowercase(), self._backend.normalizer]
            self._backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        self.opening, self.closing = special_pieces(self._backend)

    def split(
        self, texts: Sequence[str], prefix: str | None = None, max_length: int | None = None, keep_end: float = 0.0
    ) -> SplitTexts:
        """Split texts of any length, as `split_texts` does."""
        prefix = self._checked_prefix(prefix, max_length, is_pair=False)
        return split_texts(self._backend, texts, prefix, max_length, keep_end)

    def pieces(
        self,
        texts: Sequence[str],
        second_texts: Sequence[str] | None = None,
        prefix: str | None = None,
        max_length: int | None = None,
        keep_end: float = 0.0,
    ) -> Pieces:
        """Make a network's inputs, cut at `max_length` or at the encoder's limit. A pair loses from its longer text."""
        prefix = self._checked_prefix(prefix, max_length, is_pair=second_texts is not None)
        layout = self.files.layout
        limit = min(max_length or layout.limit, layout.limit)
        pieces = cut_texts(self._backend, texts, second_texts, prefix, limit, keep_end)
        return pieces if layout.uses_type_ids else replace(pieces, type_ids=None)

    def words(self, count: int) -> list[str]:
        """Return the first `count` pieces that are words by themselves. Most vocabularies are in order of frequency."""
        pieces = self._backend.decode_batch([[number] for number in range(self._backend.get_vocab_size())])
        return list(dict.fromkeys(word for piece in pieces if (word := piece.strip()).isalpha()))[:count]

    def as_json(self) -> str:
        """Return the file from which `tokenizers` alone makes the same tokenizer."""
        return self._backend.to_str()

    def _checked_prefix(self, prefix: str | None, max_length: int | None, is_pair: bool) -> str:
        """Return the prefix to use, once it is known to leave room for a piece of each text."""
        if prefix is None:
            prefix = self.files.prefix
        least = len(self._backend.encode(valid_text(prefix), add_special_tokens=False))
        least += self._backend.num_special_tokens_to_add(is_pair) + (2 if is_pair else 1)
        if least > self.files.layout.limit:
            raise InputError(
                f"The prefix fills the {self.files.layout.limit} pieces that the encoder {self.files.source} can read. "
                "Shorten `prefix`."
            )
        if max_length is not None and max_length < least:
            raise InputError(
                f"`max_length: {max_length}` leaves the encoder {self.files.source} no room for text beside its "
                f"special pieces and prefix. Raise it to {least} or more."
            )
        return prefix
