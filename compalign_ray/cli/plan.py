"""`compalign-search plan`"""

import json
from typing import TYPE_CHECKING, Any

import click

from compalign_ray.cli.options import budget_option, cpus_option, json_option, set_option, with_budget

if TYPE_CHECKING:
    from compalign_ray.preparation.prepare import Prepared
    from compalign_ray.progress import Reporter
    from compalign_ray.search.estimate import Estimate
    from compalign_ray.space.expansion import Expansion
    from compalign_ray.space.schema import Resources


@click.command()
@click.argument("space")
@budget_option
@cpus_option
@set_option
@click.option("--quick", is_flag=True, help="Only check and count: read no data and time nothing.")
@json_option
def plan(
    space: str, budget: str | None, cpus: int | None, changes: tuple[str, ...], quick: bool, as_json: bool
) -> None:
    """Check SPACE, and show its cells, trials and rungs with the time, memory and disk that it needs."""
    from compalign_ray.cores import limited_cores
    from compalign_ray.search.previews import totals

    with limited_cores(cpus):
        answers = _answers(space, with_budget(changes, budget), quick=quick)
    answer = answers.get("") or {"tasks": answers, **totals(answers)}
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    elif "tasks" in answer:
        _print_tasks(answer)
    else:
        _print(answer)


def _answers(space: str, changes: tuple[str, ...], *, quick: bool) -> dict[str, dict[str, Any]]:
    """Return the plan of each task, or of one of its folds."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.preparation.prepare import shared_sources
    from compalign_ray.search.estimate import prepare_to_estimate
    from compalign_ray.search.folds import folds_to_run, settle_folds
    from compalign_ray.search.previews import first_parts
    from compalign_ray.space.language import with_guessed_language
    from compalign_ray.space.loading import load_space
    from compalign_ray.space.task_set import each_task

    tasks = each_task(load_space(space, changes).tasks, settle_folds)
    if quick:
        return {name: _counts(part, folds_to_run(tasks[name])) for name, part in first_parts(tasks, None).items()}
    with terminal() as reporter:
        parts = first_parts(each_task(tasks, with_guessed_language), reporter)
        sources = shared_sources({name: [part] for name, part in parts.items()}, reporter)
        data = each_task(parts, lambda part: prepare_to_estimate(part, reporter, sources))
        return {
            name: _with_costs(_counts(part, folds_to_run(tasks[name])), part, *data[name], reporter)
            for name, part in parts.items()
        }


def _counts(expansion: "Expansion", folds: int) -> dict[str, Any]:
    from compalign_ray.models.recipe import Recipe
    from compalign_ray.search.estimate import expected_epochs

    cells = expansion.cells
    asha = expansion.space.asha
    seeds = expansion.space.confirm.seeds
    confirm_runs = (min(seeds, 1) if Recipe(cell.trials[0]).entry.deterministic else seeds for cell in cells)
    return {
        "cells": [
            {"cell": c.name, "views": c.views, "trials": len(c.trials), "reference": expansion.reference_of(c)}
            for c in cells
        ],
        "trials": sum(len(cell.trials) for cell in cells),
        "confirm_trials": sum(confirm_runs),
        "rungs": asha.rungs(),
        "max_epochs": asha.max_epochs,
        "expected_epochs": round(sum(expected_epochs(expansion).values())),
        "budget": expansion.space.budget,
        "folds": folds or None,
        "notes": expansion.notes,
    }


def _with_costs(
    answer: dict[str, Any], expansion: "Expansion", prepared: "Prepared", training: float, reporter: "Reporter"
) -> dict[str, Any]:
    from compalign_ray.search.estimate import estimate, expected_epochs

    cost = estimate(expansion, prepared, reporter, training)
    for cell in answer["cells"]:
        name = cell["cell"]
        cell["trials"] = cost.trials.get(name, 0)
        cell |= {"core_seconds": cost.core_seconds[name], "gpu_bytes": cost.card_bytes[name]}
    return answer | {
        "trials": sum(cost.trials.values()),
        "confirm_trials": cost.confirm_trials,
        "expected_epochs": round(sum(expected_epochs(expansion, cost.trials).values())),
        "estimate": cost.totals,
        "stages": cost.stages,
        **_gpu_cost(cost, expansion.space.resources),
        "notes": prepared.corpus.notes + expansion.notes,
    }


def _gpu_cost(cost: "Estimate", resources: "Resources") -> dict[str, float | None]:
    """Price each network as if it had a card to itself. A baseline holds the part that `resources.gpu` names."""
    hours = None
    if resources.gpu == 0:
        hours = 0.0
    elif cost.totals["gpus"]:
        baseline_share = 0.0 if resources.gpu == "auto" else resources.gpu
        trials = sum(cost.core_seconds[name] * (1 if cost.card_bytes[name] else baseline_share) for name in cost.trials)
        hours = (trials + cost.stages.get("encoding", 0) * cost.totals["gpus"]) / 3600
    price = resources.gpu_hour_price
    return {
        "gpu_hours": hours,
        "gpu_hour_price": price,
        "gpu_cost": None if hours is None or price is None else hours * price,
    }


def _print_gpu_cost(answer: dict[str, Any]) -> None:
    from compalign_ray.report.compute import amount_text

    hours, price = answer["gpu_hours"], answer["gpu_hour_price"]
    if hours:
        cost = "" if price is None else f" At {price:g} each, they cost {amount_text(answer['gpu_cost'])}."
        click.echo(f"GPU-hours of trials and encoding: {amount_text(hours)}.{cost} Idle cards are not counted.")
    elif hours is None and price is not None:
        click.echo(
            "GPU-hours and their cost need a card to time. Run `plan` on a machine with the GPU that you priced."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _print_tasks(answer: dict[str, Any]) -> None:
    from rich.filesize import decimal

    from compalign_ray.report.status import duration

    for name, task in answer["tasks"].items():
        share = f", with {duration(task['budget'] * (task['folds'] or 1))} of the budget" if task["budget"] else ""
        click.echo(f"Task {name}{share}\n")
        _print(task)
        click.echo()
    tasks, trials = _counted(len(answer["tasks"]), "task"), _counted(answer["trials"], "search trial")
    click.echo(f"In all: {tasks}, {trials} and {answer['confirm_trials']:,} to confirm.")
    if cost := answer.get("estimate"):
        click.echo(f"That takes about {duration(cost['seconds'])} and {decimal(int(cost['disk_bytes']))} of disk.")
        _print_gpu_cost(answer)


def _print(answer: dict[str, Any]) -> None:
    from rich.filesize import decimal

    from compalign_ray.cli.results import print_table
    from compalign_ray.report.status import duration

    rows = []
    for cell in answer["cells"]:
        price = []
        if "core_seconds" in cell:
            price = [duration(cell["core_seconds"]), decimal(cell["gpu_bytes"]) if cell["gpu_bytes"] else "none"]
        rows.append([cell["cell"], cell["views"], cell["trials"] or "does not fit", cell["reference"] or "", *price])
    gpus = answer.get("estimate", {}).get("gpus")
    header = ["cell", "views", "trials", "compared with", "alone" if gpus else "on one core", "of a GPU"][
        : len(rows[0])
    ]
    print_table(header, rows, optional=["compared with", "views"])
    epochs = "epoch" if len(answer["rungs"]) == 1 else "epochs"
    rungs = f"Pruning after {epochs} {', '.join(map(str, answer['rungs']))}" if answer["rungs"] else "No pruning"
    cells, trials = _counted(len(rows), "cell"), _counted(answer["trials"], "search trial")
    click.echo(f"\n{cells}, {trials} and {answer['confirm_trials']:,} to confirm.")
    click.echo(f"{rungs}; at most {answer['max_epochs']} epochs each, and about {answer['expected_epochs']:,} in all.")
    if cost := answer.get("estimate"):
        workers = f"CPUs, {cost['at_once']} at a time"
        if gpus:
            workers = f"CPUs and {_counted(gpus, 'GPU')}"
        click.echo(
            f"On this machine's {workers}: about {duration(cost['seconds'])}, "
            f"{decimal(int(cost['memory_bytes']))} of memory and {decimal(int(cost['disk_bytes']))} of disk."
        )
        click.echo(f"Of that: {', '.join(f'{name} {duration(spent)}' for name, spent in answer['stages'].items())}.")
        if gpus:
            click.echo(
                "That is for one trial at a time on a GPU. A run packs several, so it may be sooner or try more."
            )
        _print_gpu_cost(answer)
        if cost["encoded_bytes"]:
            click.echo(f"The encoders' vectors take {decimal(cost['encoded_bytes'])} in the cache.")
    elif answer["budget"]:
        click.echo("Under its budget, cells get further trials or are left out. Without --quick, `plan` shows which.")
    if answer["folds"]:
        click.echo(f"All that is for one fold. The study runs {answer['folds']}, and encodes its texts once.")
    for note in answer["notes"]:
        click.echo(note)
