"""Find the examples that some model would read as the same."""

import unicodedata

_UNREAD = ("Z", "Cc", "Cf", "Pc", "Pd", "Pf", "Pi", "Po")
"""These categories are spaces, invisible characters and punctuation. Brackets count, since formulas need them."""
_ACCENTS = range(0x300, 0x370)


class _ReadCharacters(dict[int, int | None]):
    """This table for `str.translate` drops what a tokeniser may ignore. It fills itself as characters come."""

    def __missing__(self, code: int) -> int | None:
        is_read = code not in _ACCENTS and not unicodedata.category(chr(code)).startswith(_UNREAD)
        self[code] = code if is_read else None
        return self[code]


_READ = _ReadCharacters()


def skeleton(text: str) -> str:
    """Return a text without its case, spacing, accents and punctuation, each of which some model ignores."""
    return unicodedata.normalize("NFKD", text).casefold().translate(_READ)
