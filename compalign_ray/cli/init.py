"""`compalign-search init`"""

import shlex
from pathlib import Path
from typing import Any

import click

from compalign_ray.cli.options import saved_as, table_options
from compalign_ray.errors import InputError


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The file to write.  [default: DATA's name with .yaml]")
@click.option("--text", help="The column of the text, if the guess is wrong.")
@click.option("--label", help="The column of the label, if the guess is wrong.")
@click.option("--language", help="The text's language, as a code such as de.  [default: en]")
@click.option("--vectors", multiple=True, help="A vector file, or a name such as glove-840b. Can be repeated.")
@click.option("--encoder", help="Also try this sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2.")
@table_options
def init(
    data: Path,
    out: Path | None,
    text: str | None,
    label: str | None,
    language: str | None,
    vectors: tuple[str, ...],
    encoder: str | None,
    **saving: Any,
) -> None:
    """Write a commented search space for your own table, DATA."""
    from compalign_ray.corpora.guessing import guess_columns
    from compalign_ray.space.first_space import write_space
    from compalign_ray.store.disk import DiskFiles

    out = out or Path(f"{data.name.partition('.')[0]}.yaml")
    guess, folder = guess_columns(data, saved_as(saving), text, label), DiskFiles(out.parent)
    task = {key: value for key, value in {"language": language, **saving}.items() if value is not None}
    if not folder.create(out.name, write_space(data, guess, task, vectors, folder.root, encoder).encode()):
        raise InputError(f"{out} exists already. Delete it, or choose another --out.")
    click.echo(f"{guess.sentence()}\nWrote {out}. Next:")
    for command in ("plan", "run"):
        click.echo(f"  {shlex.join(['compalign-search', command, str(out)])}")
