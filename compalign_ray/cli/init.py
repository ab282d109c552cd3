"""`compalign-search init`"""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from compalign_ray.cli.options import saved_as, table_options
from compalign_ray.errors import InputError


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--out", metavar="FILE", help="The file to write, or - for stdout.  [default: last DATA's name, .yaml]")
@click.option("--dev", metavar="FILE", help="A file to tune on.  [default: a tenth of DATA]")
@click.option("--test", metavar="FILE", help="A file for the final scores.  [default: a tenth of DATA]")
@click.option("--text", multiple=True, help="The column of the text, if the guess is wrong. Repeat it for several.")
@click.option("--text2", help="The column of a pair's second text.")
@click.option("--feature", multiple=True, help="A column of numbers or categories to read. Repeat it for each one.")
@click.option("--no-features", is_flag=True, help="Read no column of numbers or categories.")
@click.option("--label", multiple=True, help="The column of the label. Repeat it if each label has a 0/1 column.")
@click.option(
    "--target", help="What to predict, if the guess is wrong: label, multi-label, score, spans, tags, upos or xpos."
)
@click.option("--label-separator", help="What stands between several labels in one cell, such as |.")
@click.option("--numeric-labels/--no-numeric-labels", default=None, help="Whether 1 and 1.0 are one label or two.")
@click.option("--id", help="The column that names each row in messages and predictions, if the guess is wrong.")
@click.option("--date", help="A column of dates, by which dev and test are the latest rows.")
@click.option("--date-order", help="day-first, month-first or year-first, if the dates do not settle that.")
@click.option("--metric", help="What to maximise, such as accuracy or macro-f1.")
@click.option("--language", help="The text's language, as a code such as de, if the guess is wrong.")
@click.option("--vectors", multiple=True, help="A vector file, or a name such as glove-840b. Can be repeated.")
@click.option("--encoder", help="An encoder's name on the hub, or its folder.  [default: by the language and the GPU]")
@click.option("--no-encoder", is_flag=True, help="Write a space that needs no download.")
@table_options
def init(
    data: tuple[str, ...],
    out: str | None,
    dev: str | None,
    test: str | None,
    text: tuple[str, ...],
    feature: tuple[str, ...],
    no_features: bool,
    label: tuple[str, ...],
    vectors: tuple[str, ...],
    encoder: str | None,
    no_encoder: bool,
    **options: Any,
) -> None:
    """Write a commented search space for DATA, which may be several files, the oldest first.

    DATA is a table of labelled texts, or tagged tokens: CoNLL, CoNLL-U, or JSON Lines with spans.
    """
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import STDOUT, local_copy, write_file
    from compalign_ray.corpora.tables.options import TableOptions
    from compalign_ray.space.first_draft import draft_space
    from compalign_ray.space.first_encoder import find_encoder

    others = {split: file for split, file in {"dev": dev, "test": test}.items() if file}
    files: dict[str, str | list[str]] = {"train": list(data) if len(data) > 1 else data[0], **others}
    if len(set(data)) < len(data):
        raise InputError("DATA names one file twice. Name each once.")
    for file in (*data, *others.values()):
        if file == "-" or (os.path.exists(file) and Path(file).is_fifo()):
            raise InputError("DATA has to be a file, since `run` reads it again. Save the table first.")
    if encoder and no_encoder:
        raise InputError("--encoder and --no-encoder contradict each other. Leave one of them out.")
    if feature and no_features:
        raise InputError("--feature and --no-features contradict each other. Leave one of them out.")
    if out:
        _check_out(out)
    given = {key: value for key, value in options.items() if value is not None}
    given |= {key: list(names) for key, names in {"text": text, "features": feature, "label": label}.items() if names}
    if no_features:
        given["features"] = []
    saving = saved_as({key: value for key, value in given.items() if key in TableOptions.model_fields})
    if "header_row" in given:
        given["header_row"] = saving.header_row
    with ExitStack() as stack:
        paths = [stack.enter_context(local_copy(file)) for file in (*data, *others.values())]
        draft = draft_space(files, paths, saving, given)
    name = Path(os.path.abspath(paths[len(data) - 1])).name.partition(".")[0]
    if not out:
        out = f"{name}.yaml"
        _check_out(out)
    elif out not in STDOUT:
        name = Path(out).stem
    with terminal() as reporter:
        if no_encoder:
            reporter.note("This space uses no encoder, so it runs offline. With one, scores are mostly higher.")
        found = None if no_encoder else find_encoder(encoder, draft.language, reporter)
    folder = None if out in STDOUT else _folder_of(out)
    write_file(out, draft.write(name, vectors=vectors, folder=folder, encoder=found))
    for line in draft.remarks:
        click.echo(line, err=out in STDOUT)
    if out not in STDOUT:
        click.echo(f"Wrote {out}. Next:")
        click.echo(f"  {shlex.join(['compalign-search', 'plan', out])}")
        click.echo(f"  {shlex.join(['compalign-search', 'run', out])} --budget 10m")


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
