"""The student's tokenizer and the embeddings that its table starts from: an encoder's, or else its own pieces."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.encoders.network import load_body
from compalign_ray.encoders.tokenizer import Tokenizer

TABLE_ROWS = 32_768
"""The most pieces that get a vector. Those of the lesson come first, and then the lowest ids, which are common."""
_ENDINGS = (2, 3, 4)
_UNKNOWN = "[UNK]"


class Vocabulary(NamedTuple):
    """These are the fields of a `Lesson`."""

    tokenizer: str
    pieces: np.ndarray
    embeddings: np.ndarray


def vocabulary_for(texts: Sequence[str], encoder: EncoderFiles | None) -> Vocabulary:
    return _of_encoder(texts, encoder) if encoder else _of_texts(texts)


def _of_encoder(texts: Sequence[str], encoder: EncoderFiles) -> Vocabulary:
    tokenizer = Tokenizer(encoder).as_json()
    matrix = load_body(encoder, "float32").get_input_embeddings().weight.detach().numpy()
    counts = np.zeros(len(matrix))
    if len(matrix) > TABLE_ROWS:
        for encoding in tokenizers.Tokenizer.from_str(tokenizer).encode_batch_fast(list(texts)):
            counts[encoding.ids] += 1
    pieces = np.sort(np.argsort(-counts, kind="stable")[:TABLE_ROWS])
    centred = matrix[pieces] - matrix[pieces].mean(0)
    return Vocabulary(tokenizer, pieces, (centred / centred.std(1, keepdims=True).clip(min=1e-12)).astype(np.float16))


def _of_texts(texts: Sequence[str]) -> Vocabulary:
    """Take the characters, and then the commonest words and endings. The library's own trainer is not repeatable."""
    normalizer = normalizers.BertNormalizer(strip_accents=False)
    splitter = pre_tokenizers.BertPreTokenizer()
    words = Counter(word for text in texts for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))
    endings = Counter(f"##{word[-size:]}" for word in words for size in _ENDINGS if len(word) > size + 2)
    characters = [prefix + character for character in sorted(set("".join(words))) for prefix in ("", "##")]
    common = [piece for piece, count in (words + endings).most_common() if count > 1]
    pieces = list(dict.fromkeys([_UNKNOWN, *characters, *common]))[:TABLE_ROWS]
    tokenizer = tokenizers.Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token=_UNKNOWN))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.WordPiece()
    return Vocabulary(tokenizer.to_str(), np.arange(len(pieces)), np.zeros((len(pieces), 0), np.float16))
