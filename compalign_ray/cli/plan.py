"""`compalign-search plan`"""

import json
from typing import Any

import click

from compalign_ray.cli.options import json_option, set_option


@click.command()
@click.argument("space")
@set_option
@click.option("--quick", is_flag=True, help="Only check and count: read no data and time nothing.")
@json_option
def plan(space: str, changes: tuple[str, ...], quick: bool, as_json: bool) -> None:
    """Check SPACE, and show its cells, trials and rungs with the time, memory and disk that it needs."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.models.recipe import Recipe
    from compalign_ray.preparation.prepare import prepare
    from compalign_ray.search.estimate import estimate, expected_epochs
    from compalign_ray.space.loading import load_space

    expansion = load_space(space, changes)
    cells = expansion.cells
    asha = expansion.space.asha
    seeds = expansion.space.confirm.seeds
    answer: dict[str, Any] = {
        "cells": [
            {"cell": c.name, "views": c.views, "trials": len(c.trials), "reference": expansion.reference_of(c)}
            for c in cells
        ],
        "trials": sum(len(cell.trials) for cell in cells),
        "confirm_trials": sum(min(seeds, 1) if Recipe(c.trials[0]).entry.deterministic else seeds for c in cells),
        "rungs": asha.rungs(),
        "max_epochs": asha.max_epochs,
        "expected_epochs": round(sum(expected_epochs(expansion).values())),
        "notes": expansion.notes,
    }
    if not quick:
        with terminal() as reporter:
            prepared = prepare(expansion, reporter)
            answer |= {
                "estimate": estimate(expansion, prepared, reporter),
                "notes": prepared.corpus.notes + expansion.notes,
            }
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    else:
        _print(answer)


def _print(answer: dict[str, Any]) -> None:
    from rich.filesize import decimal

    from compalign_ray.cli.results import print_table
    from compalign_ray.report.status import duration

    rows = [[cell["cell"], cell["views"], cell["trials"], cell["reference"] or ""] for cell in answer["cells"]]
    print_table(["cell", "views", "trials", "compared with"], rows)
    rungs = f"Pruning after epochs {', '.join(map(str, answer['rungs']))}" if answer["rungs"] else "No pruning"
    click.echo(f"\n{len(rows)} cells, {answer['trials']:,} search trials and {answer['confirm_trials']:,} to confirm.")
    click.echo(f"{rungs}; at most {answer['max_epochs']} epochs each, and about {answer['expected_epochs']:,} in all.")
    if cost := answer.get("estimate"):
        click.echo(
            f"On this machine's CPUs, {cost['at_once']} at a time: about {duration(cost['seconds'])}, "
            f"{decimal(int(cost['memory_bytes']))} of memory and {decimal(int(cost['disk_bytes']))} of disk."
        )
        if cost["encoded_bytes"]:
            seconds = cost["encoding_core_seconds"] / cost["at_once"]
            work = f"About {duration(seconds)} of that is encoding" if seconds else "Encoding is done already"
            click.echo(f"{work}, whose vectors take {decimal(cost['encoded_bytes'])} in the cache.")
    for note in answer["notes"]:
        click.echo(note)
