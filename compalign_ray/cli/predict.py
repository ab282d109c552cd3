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
@click.option(
    "--verbatim", is_flag=True, help="Put no apostrophe before text that a spreadsheet would run as a formula."
)
@table_options
def predict(
    model_dir: str, file: str, lines: bool | None, top: int | None, abstain: float | None, verbatim: bool, **saving: Any
) -> None:
    """Print each row of FILE, or of stdin, as CSV with its prediction and probabilities.

    A parser reads plain lines or CoNLL-U, and prints CoNLL-U or Penn-style trees.
    """
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import local_copy_or_stdin
    from compalign_ray.inference.ensemble import load_any_model
    from compalign_ray.inference.own_code import edited_code
    from compalign_ray.inference.parser import Parser
    from compalign_ray.inference.streaming import open_texts, parse_file, predict_rows
    from compalign_ray.report.escaping import csv_line, spreadsheet_text

    print_as_file()
    options = saved_as(saving)
    with terminal() as reporter:
        model = load_any_model(model_dir, reporter)
    if isinstance(model, Parser) and (top, abstain) != (None, None):
        raise InputError(f"{model_dir} holds a parser, to which --top and --abstain do not apply. Leave them out.")
    with local_copy_or_stdin(file) as path, terminal(bars=False) as reporter:
        for warning in edited_code(model.description):
            reporter.note(warning)
        if isinstance(model, Parser):
            sys.stdout.writelines(parse_file(model, path, options, lines=lines))
            return
        for row in predict_rows(
            model, open_texts(model, path, options, lines), top=top, abstain=abstain, reporter=reporter
        ):
            sys.stdout.write(csv_line(row if verbatim else map(spreadsheet_text, row)))
