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
@click.option(
    "--predicate",
    "predicates",
    multiple=True,
    metavar="WORD",
    help="For a model of roles, the predicate of each --text. WORD#2 is the second such word.",
)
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
    predicates: tuple[str, ...],
    lines: bool | None,
    top: int | None,
    abstain: float | None,
    explain: bool,
    verbatim: bool,
    **saving: Any,
) -> None:
    """Print each row of FILE, or of stdin, as CSV with its prediction and probabilities.

    A tagger also reads CoNLL, and prints JSON Lines: each text with its spans and their offsets.
    A parser reads plain lines or CoNLL-U, and prints CoNLL-U or Penn-style trees.
    """
    if texts and file != "-":
        raise InputError("--text takes the place of FILE. Give one of them, and put quotes around a text.")
    if predicates and not texts:
        raise InputError("--predicate goes with --text. In a file, give each text's own after a tab or in a column.")

    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import local_copy_or_stdin
    from compalign_ray.cli.predicted import PredictRequest, predicted_lines
    from compalign_ray.inference.ensemble import load_any_model
    from compalign_ray.inference.own_code import edited_code
    from compalign_ray.inference.tagger import PREDICATE, Tagger

    print_as_file()
    options = saved_as(saving)
    with terminal() as reporter:
        model = load_any_model(model_dir, reporter)
    if predicates and not (isinstance(model, Tagger) and PREDICATE in model.columns):
        raise InputError(f"--predicate is for a model of semantic roles, and {model_dir} holds none. Leave it out.")
    with local_copy_or_stdin(file) as path, terminal(bars=False) as reporter:
        for warning in edited_code(model.description):
            reporter.note(warning)
        request = PredictRequest(path, texts, predicates, options, lines, top, abstain, explain, verbatim)
        sys.stdout.writelines(predicted_lines(model, request, reporter))
