"""`compalign-search run`"""

import re
import shlex
import signal
from types import FrameType

import click

from compalign_ray.cli.options import set_option
from compalign_ray.errors import StoreError, StudyDeleted
from compalign_ray.store.files import GIVE_UP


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
@set_option
@click.pass_context
def run(ctx: click.Context, space: str, out: str | None, address: str | None, changes: tuple[str, ...]) -> None:
    """Search, confirm and report. The same command again resumes or extends.

    SPACE is a YAML file or the name of a shipped space. Without one, the offline demo runs.
    """
    options = [("--out", out), ("--address", address), *(("--set", change) for change in changes)]
    again = shlex.join(
        ["compalign-search", "run", space, *(word for pair in options if pair[1] for word in map(str, pair))]
    )
    handlers = {each: signal.signal(each, _interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        complete = _run(space, out, address, changes)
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


def _run(space: str, out: str | None, address: str | None, changes: tuple[str, ...]) -> bool:
    from compalign_ray.cli.display import terminal, watch_command
    from compalign_ray.cli.results import print_results

    with terminal() as reporter:
        with reporter.stage("Checking the space"):
            from compalign_ray.space.loading import load_space

            expansion = load_space(space, changes)
            from compalign_ray.search.driver import run_study

        out = out or "studies/" + re.sub(r"[^\w-]", "_", expansion.space.name)
        results = run_study(expansion, out, address, reporter)
    print_results(results.snapshot, out, results.comparisons)
    click.echo(f"\nThe report is {out.rstrip('/')}/report.html. To see every curve:\n  {watch_command(out)}")
    return results.snapshot.complete
