"""The labels' names as texts, which a model can learn from as it does from examples."""

import re
from collections.abc import Collection

_BREAKS = re.compile(r"[\s_/.:-]+|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]{2,}")


def as_text(name: str) -> str:
    """Spell a label as words.

    Example:
        >>> as_text("card_arrival"), as_text("PlayMusic")
        ('card arrival', 'play music')
    """
    return _BREAKS.sub(" ", name).strip().lower() or name


def are_words(names: Collection[str]) -> bool:
    """Say whether the words in the names tell nearly all labels apart, as those in `LABEL_1` and `LABEL_2` do not."""
    distinct = {tuple(_WORD.findall(as_text(name))) for name in names} - {()}
    return len(distinct) >= max(0.9 * len(names), 2)
