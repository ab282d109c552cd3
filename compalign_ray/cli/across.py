"""Print what a study with `tasks` has found over all of them."""

import click

from compalign_ray.cli.results import print_printed, print_sentences
from compalign_ray.report.across import verdict
from compalign_ray.report.across.findings import Across
from compalign_ray.report.across.tables import results_table

MAX_TASK_NOTES = 6
"""More would bury the verdict."""


def print_across(across: Across) -> None:
    if across.tasks:
        click.echo()
        print_printed(results_table(across).tidied())
    of_tasks = verdict.task_notes(across)
    if len(of_tasks) > MAX_TASK_NOTES:
        of_tasks = [f"The tasks have {len(of_tasks)} notes on their data and their search. Read them in report.html."]
    for note in (*verdict.notes(across), *of_tasks):
        click.echo(note)
    click.echo(f"\n{verdict.answer(across)}")
    families = {"Differences": across.differences, "Effects of the axes": verdict.further_effects(across)}
    for title, contrasts in families.items():
        print_sentences(f"{title}. {verdict.tally(contrasts)}", verdict.sentences(contrasts))
