"""`compalign-search run`"""

import re
import shlex
import signal
import time
from collections.abc import Callable
from types import FrameType

import click

from compalign_ray.cli.options import budget_option, cpus_option, set_option, with_budget
from compalign_ray.errors import StoreError, StudyDeleted
from compalign_ray.store.files import GIVE_UP

MAX_START_SECONDS = 3
"""A budget counts Python's own start too, but not the past of a process that has been doing other work."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Stop once, and then let the clean-up finish."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    GIVE_UP.set()
    raise KeyboardInterrupt


@click.command()
@click.argument("space", default="demo")
@click.option("--out", metavar="DIR|s3://…", help="Where the study is kept.  [default: studies/NAME]")
@click.option("--address", metavar="RAY", help="Join a cluster (`auto` on its head) instead of starting a local Ray.")
@click.option("--in-process", is_flag=True, help="Run the trials in this process, with no Ray, as for a debugger.")
@budget_option
@cpus_option
@set_option
@click.pass_context
def run(
    ctx: click.Context,
    space: str,
    out: str | None,
    address: str | None,
    in_process: bool,
    budget: str | None,
    cpus: int | None,
    changes: tuple[str, ...],
) -> None:
    """Search, confirm and report. The same command again resumes or extends.

    SPACE is a YAML file or the name of a shipped space. Without one, the offline demo runs.
    In its place, a study's folder or address resumes that study, with the space and the budget that it remembers.
    """
    import psutil

    from compalign_ray.cores import limited_cores
    from compalign_ray.search.clock import stopwatch

    elapsed = stopwatch(already=min(time.time() - psutil.Process().create_time(), MAX_START_SECONDS))
    again = _command_line(ctx)
    handlers = {each: signal.signal(each, _interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        with limited_cores(cpus):
            complete = _run(space, out, address, with_budget(changes, budget), elapsed, in_process=in_process)
    except StudyDeleted:
        raise
    except (KeyboardInterrupt, StoreError):
        click.echo(f"Stopped. Every finished epoch is kept. To resume:\n  {again}", err=True)
        raise
    finally:
        for each, handler in handlers.items():
            if signal.getsignal(each) is _interrupt:
                signal.signal(each, handler)
    ctx.exit(0 if complete else 1)


def _command_line(ctx: click.Context) -> str:
    """Spell the command that is running."""
    words = ["compalign-search", "run", ctx.params["space"]]
    for option in ctx.command.params:
        value = ctx.params[str(option.name)]
        if not isinstance(option, click.Option) or not value:
            continue
        if option.is_flag:
            words.append(option.opts[0])
            continue
        for each in value if option.multiple else [value]:
            words += [option.opts[0], str(each)]
    return shlex.join(words)


def _run(
    space: str,
    out: str | None,
    address: str | None,
    changes: tuple[str, ...],
    elapsed: Callable[[], float],
    *,
    in_process: bool,
) -> bool:
    from compalign_ray.cli.display import terminal, watch_command
    from compalign_ray.cli.results import print_results
    from compalign_ray.cli.tasks import print_all_tasks
    from compalign_ray.report.all_tasks import AllTasks
    from compalign_ray.store.parts import TASKS, curves_location

    # Bars would be drawn over a debugger's prompt.
    with terminal(bars=not in_process) as reporter:
        with reporter.stage("Checking the space"):
            from compalign_ray.space.loading import load_space
            from compalign_ray.space.stored import names_a_study, stored_space

            if names_a_study(space):
                expansion = stored_space(space, changes, reporter)
                out = out or space
            else:
                expansion = load_space(space, changes)
            from compalign_ray.search.driver import run_study
            from compalign_ray.search.executors import choose_executor

        out = out or "studies/" + re.sub(r"[^\w-]", "_", expansion.name)
        results = run_study(expansion, out, choose_executor(address, in_process=in_process), reporter, elapsed)
    report = f"The report is {out.rstrip('/')}/report.html."
    if isinstance(results, AllTasks):
        print_all_tasks(results, out)
        report += f" Each task has its own in {TASKS}/NAME there."
        curves = curves_location(out, has_tasks=True)
    else:
        print_results(results.snapshot, out, results.findings)
        curves = curves_location(out, has_folds=len(results.snapshot.folds) > 1)
    click.echo(f"\n{report} To see every curve:\n  {watch_command(curves)}")
    return results.complete
