"""Turn whatever ends a command early into one line and an exit code."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from compalign_ray.cli.stdout import checked_stdout
from compalign_ray.errors import CompalignError

INTERRUPTED = 130
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^\s/:@]*(:\S*)?@")
_QUERY = re.compile(r"(://[^\s?]*\?)\S*=\S*")


def hide_secrets(message: str) -> str:
    """Blank out the parts of an address that can hold a key: what precedes `@`, and the query."""
    return _QUERY.sub(r"\1…", _USER_AND_PASSWORD.sub("…@", message))


@contextmanager
def reported_failures() -> Iterator[None]:
    usual_form = warnings.formatwarning
    warnings.formatwarning = _warning_line
    try:
        with checked_stdout():
            yield
    except click.ClickException as error:
        # Click prints its own errors, which quote the arguments that it did not expect.
        vars(error)["message"] = hide_secrets(error.message)
        raise
    except CompalignError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("This machine ran out of memory. Close other programs, give less data, or use a larger machine.", 1)
    except KeyboardInterrupt:
        raise click.exceptions.Exit(INTERRUPTED) from None
    finally:
        warnings.formatwarning = usual_form


def _warning_line(message: object, *_: object, **__: object) -> str:
    """Leave out the file and the line of code, which mean nothing to a command's user."""
    return f"Warning: {hide_secrets(str(message))}\n"


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"Error: {hide_secrets(message)}", err=True)
    raise click.exceptions.Exit(exit_code)
