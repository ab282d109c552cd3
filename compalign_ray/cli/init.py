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
@click.option("--dev", metavar="FILE", help="A table to tune on.  [default: a tenth of DATA]")
@click.option("--test", metavar="FILE", help="A table for the final scores.  [default: a tenth of DATA]")
@click.option("--text", help="The column of the text, if the guess is wrong.")
@click.option("--text2", help="The column of a pair's second text.")
@click.option("--label", help="The column of the label, if the guess is wrong.")
@click.option("--target", help="What the label is: label, multi-label or score.")
@click.option("--metric", help="What to maximise, such as accuracy or macro-f1.")
@click.option("--language", help="The text's language, as a code such as de.  [default: en]")
@click.option("--vectors", multiple=True, help="A vector file, or a name such as glove-840b. Can be repeated.")
@click.option("--encoder", help="An encoder's name on the hub, or its folder.  [default: a MiniLM for the language]")
@click.option("--no-encoder", is_flag=True, help="Write a space that needs no download.")
@table_options
def init(
    data: str,
    out: str | None,
    dev: str | None,
    test: str | None,
    text: str | None,
    text2: str | None,
    label: str | None,
    target: str | None,
    metric: str | None,
    language: str | None,
    vectors: tuple[str, ...],
    encoder: str | None,
    no_encoder: bool,
    **saving: Any,
) -> None:
    """Write a commented search space for your own table, DATA."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import STDOUT, local_copy, write_file
    from compalign_ray.corpora.guessing import guess_columns
    from compalign_ray.space.first_encoder import find_encoder
    from compalign_ray.space.first_space import check_task, write_space

    files = {split: file for split, file in {"train": data, "dev": dev, "test": test}.items() if file}
    for file in files.values():
        if file == "-" or (os.path.exists(file) and Path(file).is_fifo()):
            raise InputError("DATA has to be a file, since `run` reads it again. Save the table first.")
    if encoder and no_encoder:
        raise InputError("--encoder and --no-encoder contradict each other. Leave one of them out.")
    if out:
        _check_out(out)
    with local_copy(data) as path:
        guess = guess_columns(path, saved_as(saving), text, label)
    name = path.name.partition(".")[0]
    if not out:
        out = f"{name}.yaml"
        _check_out(out)
    elif out not in STDOUT:
        name = Path(out).stem
    given = {"text2": text2, "target": target, "metric": metric, "language": language, **saving}
    task = {key: value for key, value in given.items() if value is not None}
    check_task({**files, "text": guess.text, "label": guess.label, **task})
    for file in filter(None, (data, dev, test)):
        with local_copy(file) as path:
            _check_columns(path, saving, guess.text, text2, guess.label)
    with terminal() as reporter:
        if no_encoder:
            reporter.note("This space uses no encoder, so it runs offline. With one, scores are mostly higher.")
        found = None if no_encoder else find_encoder(encoder, language or "en", reporter)
    folder = None if out in STDOUT else _folder_of(out)
    write_file(out, write_space(name, files, guess, task, vectors, folder, found))
    if out in STDOUT:
        click.echo(guess.sentence(), err=True)
        return
    click.echo(f"{guess.sentence()}\nWrote {out}. Next:")
    click.echo(f"  {shlex.join(['compalign-search', 'plan', out])}")
    click.echo(f"  {shlex.join(['compalign-search', 'run', out])} --budget 10m")


def _check_columns(path: Path, saving: dict[str, Any], text: str, text2: str | None, label: str) -> None:
    from compalign_ray.corpora.tables.files import open_table

    table = open_table(path, saved_as(saving))
    for column, option in ((text, "--text"), (text2, "--text2"), (label, "--label")):
        if column:
            table.column(column, option)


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
