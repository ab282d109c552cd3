"""`compalign-search predict`"""

import sys
from typing import Any

import click

from compalign_ray.cli.options import saved_as, table_options
from compalign_ray.cli.stdout import print_as_file
from compalign_ray.errors import InputError


@click.command()
@click.argument("model_dir")
@click.argument("file", default="-")
@click.option("--text", "texts", multiple=True, help="A text to read in place of FILE. May be given more than once.")
@click.option("--lines/--table", default=None, help="Read a text from each line, or a table.  [default: by the file]")
@click.option(
    "--top", type=click.IntRange(min=1), metavar="K", help="Print the K likeliest labels, not every probability."
)
@click.option(
    "--abstain",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Leave the prediction empty where the best probability is under P.",
)
@click.option("--explain", is_flag=True, help="Add the words that weighed most for each prediction.")
@click.option(
    "--verbatim", is_flag=True, help="Put no apostrophe before text that a spreadsheet would run as a formula."
)
@table_options
def predict(
    model_dir: str,
    file: str,
    texts: tuple[str, ...],
    lines: bool | None,
    top: int | None,
    abstain: float | None,
    explain: bool,
    verbatim: bool,
    **saving: Any,
) -> None:
    """Print each row of FILE, or of stdin, as CSV with its prediction and probabilities.

    A parser reads plain lines or CoNLL-U, and prints CoNLL-U or Penn-style trees.
    """
    if texts and file != "-":
        raise InputError("--text takes the place of FILE. Give one of them, and put quotes around a text.")

    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import local_copy_or_stdin
    from compalign_ray.inference.ensemble import load_any_model
    from compalign_ray.inference.own_code import edited_code
    from compalign_ray.inference.parser import Parser
    from compalign_ray.inference.streaming import open_given, open_texts, parse_file, predict_rows
    from compalign_ray.report.escaping import csv_line, spreadsheet_text

    print_as_file()
    options = saved_as(saving)
    with terminal() as reporter:
        model = load_any_model(model_dir, reporter)
    if isinstance(model, Parser) and (top, abstain, explain) != (None, None, False):
        raise InputError(
            f"{model_dir} holds a parser, to which --top, --abstain and --explain do not apply. Leave them out."
        )
    with local_copy_or_stdin(file) as path, terminal(bars=False) as reporter:
        for warning in edited_code(model.description):
            reporter.note(warning)
        if isinstance(model, Parser):
            sys.stdout.writelines(model.parse(texts) if texts else parse_file(model, path, options, lines=lines))
            return
        opening = open_given(model, texts) if texts else open_texts(model, path, options, lines)
        for row in predict_rows(model, opening, top=top, abstain=abstain, explain=explain, reporter=reporter):
            sys.stdout.write(csv_line(row if verbatim else map(spreadsheet_text, row)))
