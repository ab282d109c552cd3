"""Take the rules of a language's tokeniser from spaCy, for the runtime to follow."""

import re
from typing import Any

from compalign_ray.corpora.languages import ANY
from compalign_ray.corpora.tokens.tokenising import CHARACTER, MAX_PIECE, blank_tokeniser
from compalign_ray.export.onnx.tracing import Unsupported

BY_CHARACTERS = {"patterns": {}, "specials": {}, "longest_piece": MAX_PIECE, "character": "(.)"}
_PATTERNS = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")


def token_rules(language: str) -> dict[str, Any]:
    from spacy.symbols import ORTH
    from spacy.tokenizer import Tokenizer

    tokeniser = blank_tokeniser(language)
    if getattr(tokeniser, "segmenter", None) == "char":  # as spaCy's Chinese is
        return BY_CHARACTERS
    unsupported = Unsupported(f"spaCy's own segmenter for {language!r}, in place of `language: {ANY}`")
    if not isinstance(tokeniser, Tokenizer):
        raise unsupported
    patterns = {}
    for name in _PATTERNS:
        if method := getattr(tokeniser, name):
            pattern = getattr(method, "__self__", None)
            if not isinstance(pattern, re.Pattern):
                raise unsupported
            patterns[name] = [pattern.pattern, pattern.flags]
    return {
        "patterns": patterns,
        "specials": {text: [token[ORTH] for token in tokens] for text, tokens in tokeniser.rules.items()},
        "longest_piece": MAX_PIECE,
        "character": CHARACTER.pattern if language == ANY else None,
    }
