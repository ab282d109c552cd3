"""How much of its budget a study uses, on an idle machine and beside busy processes.

python -m benchmarks.budget [--budget 5m] [--busy 0 3] [--set KEY=VALUE]… [SPACE]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.data import DATA
from benchmarks.measuring import cli, seconds, show
from compalign_ray.cores import environment, usable_cores
from compalign_ray.space import durations
from compalign_ray.store.opening import open_study


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    """They share this process's session, so the scheduler weighs each like one of the study's own."""
    with ExitStack() as running:
        for _ in range(count):
            process = running.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            running.callback(process.kill)
        yield


def first_space(folder: Path) -> Path:
    """Return the space that `init` writes for Emotion."""
    table = DATA / "tweeteval-emotion"
    splits = ("--dev", table / "dev.csv", "--test", table / "test.csv")
    subprocess.run(cli("init", table / "train.csv", *splits, "--out", folder / "space.yaml"), check=True)
    return folder / "space.yaml"


def measure(space: object, budget: str, busy: int, changes: Sequence[str]) -> list[object]:
    """Run the study from an empty cache, beside so many busy processes for each core."""
    with tempfile.TemporaryDirectory() as folder, environment(COMPALIGN_CACHE=f"{folder}/cache"):
        command = cli("run", space, "--budget", budget, "--out", f"{folder}/study", changes=changes)
        with busy_processes(busy * usable_cores()):
            taken = seconds(lambda: subprocess.run(command, stdout=sys.stderr, check=True))
        folds = open_study(f"{folder}/study").snapshot().folds
    first = folds[0]
    cells = [f"{cell.name} ({len(cell.trials)}, {len(first.confirmations(cell))})" for cell in first.plan.cells]
    share = taken / durations.seconds(budget)
    return [busy, f"{taken:.0f} s", f"{share:.1%}", "; ".join(cells), "; ".join(first.plan.left_out)]


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", nargs="?", help="By default, the one that `init` writes for Emotion.")
    parser.add_argument("--budget", default="5m")
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 3], help="Busy processes for each core.")
    parser.add_argument("--set", action="append", default=[], dest="changes")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        space = options.space or first_space(Path(folder))
        rows = [measure(space, options.budget, busy, options.changes) for busy in options.busy]
    header = ["Busy processes a core", "Ended after", "Of the budget", "Cells (trials, seeds)", "Left out"]
    show(f"A budget of {options.budget} on {usable_cores()} cores", header, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
