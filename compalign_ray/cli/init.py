"""`compalign-search init`"""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from compalign_ray.cli.options import saved_as, table_options
from compalign_ray.errors import InputError


@click.command()
@click.argument("data")
@click.option("--out", metavar="FILE", help="The file to write, or - for stdout.  [default: DATA's name with .yaml]")
@click.option("--text", help="The column of the text, if the guess is wrong.")
@click.option("--label", help="The column of the label, if the guess is wrong.")
@click.option("--language", help="The text's language, as a code such as de.  [default: en]")
@click.option("--vectors", multiple=True, help="A vector file, or a name such as glove-840b. Can be repeated.")
@click.option("--encoder", help="Also try this sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2.")
@table_options
def init(
    data: str,
    out: str | None,
    text: str | None,
    label: str | None,
    language: str | None,
    vectors: tuple[str, ...],
    encoder: str | None,
    **saving: Any,
) -> None:
    """Write a commented search space for your own table, DATA."""
    from compalign_ray.cli.paths import STDOUT, local_copy, write_file
    from compalign_ray.corpora.guessing import guess_columns
    from compalign_ray.space.first_space import write_space

    if data == "-" or (os.path.exists(data) and Path(data).is_fifo()):
        raise InputError("DATA has to be a file, since `run` reads it again. Save the table first.")
    if out:
        _check_out(out)
    with local_copy(data) as path:
        guess = guess_columns(path, saved_as(saving), text, label)
    if not out:
        out = f"{path.name.partition('.')[0]}.yaml"
        _check_out(out)
    task = {key: value for key, value in {"language": language, **saving}.items() if value is not None}
    folder = None if out in STDOUT else _folder_of(out)
    write_file(out, write_space(data, guess, task, vectors, folder, encoder))
    if out in STDOUT:
        click.echo(guess.sentence(), err=True)
        return
    click.echo(f"{guess.sentence()}\nWrote {out}. Next:")
    for command in ("plan", "run"):
        click.echo(f"  {shlex.join(['compalign-search', command, out])}")


def _check_out(out: str) -> None:
    from compalign_ray.cli.paths import STDOUT, check_destination
    from compalign_ray.store.location import is_s3

    if is_s3(out):
        raise InputError("--out: a space is a local file. Name one here; the data that it names may stay on S3.")
    check_destination(out, "--out")
    if out not in STDOUT and os.path.isfile(os.path.expanduser(out)):
        raise InputError(f"{out} exists already. Delete it, or choose another --out.")


def _folder_of(out: str) -> Path | None:
    """Return the folder from which the space will be read. That is unknown for a link, a pipe or a device."""
    path = os.path.abspath(os.path.expanduser(out))
    return None if os.path.lexists(path) else Path(path).parent
