"""The errors that reach a user as a message, and never as a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class CompalignError(Exception):
    """The root of every error that this package raises on purpose."""

    exit_code = 1


class InputError(CompalignError):
    """Something that the user supplied is wrong. The message names the place and the fix."""

    exit_code = 2


class StoreError(CompalignError):
    """A study's folder or bucket could not be read or written."""


class StudyDeleted(StoreError):
    """A study was deleted while it was running, so there is nothing to resume."""


def first_few(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """List the first of the names, and say how many others there are."""
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def suggest(name: object, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or all of them."""
    options = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), options, n=1)
    if close:
        return f"Did you mean {options[close[0]]!r}?"
    return f"Choose from: {', '.join(options.values())}."
