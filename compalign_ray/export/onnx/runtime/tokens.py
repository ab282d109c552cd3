"""Cut a text into the tokens that spaCy gave the study, by the rules that the export took from it.

Importing spaCy would take longer than all else before the first prediction.
"""

import re
from functools import lru_cache
from typing import Any


class Tokeniser:
    def __init__(self, rules: dict[str, Any]) -> None:
        patterns = {name: re.compile(*pattern) for name, pattern in rules["patterns"].items()}
        never = re.compile("(?!)")
        self._prefix = patterns.get("prefix_search", never).search
        self._suffix = patterns.get("suffix_search", never).search
        self._infixes = patterns.get("infix_finditer", never).finditer
        self._is_token = patterns.get("token_match", never).match
        self._is_url = patterns.get("url_match", never).match
        self._specials: dict[str, list[str]] = rules["specials"]
        self._longest_special = max(map(len, self._specials), default=0)
        self._longest_piece: int = rules["longest_piece"]
        self._character = None
        if rules["character"]:
            import regex

            self._character = regex.compile(rules["character"])
        self._piece_tokens = lru_cache(100_000)(self._by_characters)

    def __call__(self, text: str) -> list[str]:
        """Return the tokens. A text without any is one blank word."""
        return [token for piece in text.split() for token in self._piece_tokens(piece)] or [""]

    def _by_characters(self, piece: str) -> list[str]:
        """The split gives the characters that stand alone at its odd places, and all else at the even ones."""
        parts = enumerate(self._character.split(piece) if self._character else [piece])
        return [token for place, part in parts if part for token in ([part] if place % 2 else self._by_rules(part))]

    def _by_rules(self, piece: str) -> list[str]:
        if len(piece) > self._longest_piece:
            return [piece]
        return self._mended(self._split(piece, self._specials))

    def _split(self, piece: str, specials: dict[str, list[str]]) -> list[str]:
        """Take off prefixes and suffixes until a special case or none is left, and split the rest at its infixes."""
        before: list[str] = []
        after: list[str] = []
        while piece and piece not in specials and not self._is_token(piece):
            start = _length(self._prefix(piece))
            if start and piece[start:] in specials:
                stop = len(piece)
            else:
                stop = len(piece) - _length(self._suffix(piece[start:]))
                if stop < len(piece) and piece[:stop] in specials:
                    start = 0
            if stop - start == len(piece):
                break
            before.append(piece[:start])
            after.append(piece[stop:])
            piece = piece[start:stop]
        middle = specials.get(piece) or self._at_infixes(piece)
        return [token for token in (*before, *middle, *reversed(after)) if token]

    def _at_infixes(self, piece: str) -> list[str]:
        if self._is_token(piece) or self._is_url(piece):
            return [piece]
        cuts = [place for infix in self._infixes(piece) if infix.start() for place in infix.span()]
        return [piece[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(piece)], strict=True)]

    def _mended(self, tokens: list[str]) -> list[str]:
        """Put back each special case that the affixes tore apart, such as the smiley in `ok:)!`. Longer ones win."""
        runs = []
        for start in range(len(tokens)):
            text = ""
            for stop in range(start + 1, len(tokens) + 1):
                text += tokens[stop - 1]
                if len(text) > self._longest_special:
                    break
                if text in self._specials and self._has_affix(text) and self._split(text, {}) == tokens[start:stop]:
                    runs.append((start, stop, text))
        groups = [[token] for token in tokens]
        seen: set[int] = set()
        for start, stop, text in sorted(runs, key=lambda run: run[0] - run[1]):
            if start not in seen and stop - 1 not in seen:
                groups[start:stop] = [self._specials[text], *[[]] * (stop - start - 1)]
            seen.update(range(start, stop))
        return [token for group in groups for token in group]

    def _has_affix(self, text: str) -> bool:
        return bool(_length(self._prefix(text)) or _length(self._suffix(text)) or any(self._infixes(text)))


def _length(match: re.Match[str] | None) -> int:
    return len(match[0]) if match else 0
