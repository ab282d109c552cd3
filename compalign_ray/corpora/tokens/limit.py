"""The limit on a text's length."""

from compalign_ray.errors import InputError

MAX_TOKENS = 100_000
"""In one text. Training keeps 6 kB for each token of a batch."""


def too_long(text: str, tokens: int) -> InputError:
    return InputError(f"The text that starts {text[:40]!r} has {tokens:,} tokens. Shorten it to {MAX_TOKENS:,}.")
