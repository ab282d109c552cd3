"""The command `compalign-search`. Commands import their work lazily, so that --help answers at once."""

import gc
from typing import Any

import click

from compalign_ray import __version__
from compalign_ray.cli.evaluate import evaluate
from compalign_ray.cli.export import export
from compalign_ray.cli.failures import reported_failures
from compalign_ray.cli.init import init
from compalign_ray.cli.inspect import inspect
from compalign_ray.cli.options import refuse_repeats
from compalign_ray.cli.plan import plan
from compalign_ray.cli.predict import predict
from compalign_ray.cli.report import report
from compalign_ray.cli.run import run
from compalign_ray.cli.serve import serve
from compalign_ray.cli.status import status


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with reported_failures():  # --help and --version print here
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reported_failures():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[init, plan, run, status, report, inspect, export, predict, evaluate, serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Find which word embeddings, combined and composed how, work best on a task.

    Exit codes: 0 complete, 1 incomplete or failed, 2 bad input, 130 interrupted.
    """
    # Importing torch and reading a large study make millions of objects and no garbage, which is slow to find out.
    gc.set_threshold(100_000)
