"""Options that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from compalign_ray.errors import InputError

if TYPE_CHECKING:
    from compalign_ray.corpora.tables.options import TableOptions

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
set_option = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one key of the space, as in asha.max_epochs=3. The value is YAML; null removes the key.",
)
budget_option = click.option(
    "--budget", metavar="TIME", help="The study's time limit, such as 90s, 10m or 2h. A larger one extends the study."
)
task_option = click.option("--task", metavar="NAME", help="Take this task alone, of a study that has several.")
cpus_option = click.option("--cpus", type=click.IntRange(min=1), help="Use at most this many of this machine's cores.")


def refuse_repeats(group: click.Group, ctx: click.Context, args: list[str]) -> None:
    """Refuse an option that holds one value and is given twice, of which click would keep the last in silence.

    `args` start with the name of one of the group's commands.
    """
    command = group.get_command(ctx, args[0]) if args else None
    if command is None:
        return
    trial = click.Context(command, ctx, resilient_parsing=True)  # the real parse reports every other fault
    _, rest, given = command.make_parser(trial).parse_args(args[1:])
    for option in given:
        if not isinstance(option, click.Option) or option.multiple or given.count(option) == 1:
            continue
        if option.secondary_opts or not option.is_flag:
            name = "/".join([*option.opts, *option.secondary_opts])
            raise InputError(f"{name} is given {given.count(option)} times, and it takes one value. Give it once.")
    if isinstance(command, click.Group):
        refuse_repeats(command, trial, rest)


def with_budget(changes: tuple[str, ...], budget: str | None) -> tuple[str, ...]:
    """Return the changes to a space, with the one that `--budget` stands for."""
    from compalign_ray.space.durations import budget_change

    return (*changes, *budget_change(budget, "--budget"))


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--quotes/--no-quotes", default=None, help='Whether " encloses cells, or is plain text.'),
        click.option("--sheet", help="The sheet of an xlsx workbook."),
        click.option("--header-row", metavar="LINE", help="The header's line, below any title, or none."),
        click.option("--encoding", help="The file's encoding, if it is not UTF-8."),
    ):
        command = option(command)
    return command


def saved_as(options: dict[str, Any]) -> "TableOptions":
    """Check the values of `table_options`, and return them as one object."""
    from pydantic import ValidationError

    from compalign_ray.corpora.tables.options import TableOptions

    try:
        return TableOptions(**options)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "header_row":
            raise InputError("--header-row: give the header's line, from 1, or none if there is no header.") from None
        raise InputError(f"--encoding: there is no {options['encoding']!r}. Try utf-8, cp1252 or utf-16.") from None
