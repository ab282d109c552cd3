"""Public tables through `init`, `run --budget` and `export`, unedited, for the benchmarks that judge the result.

Each result is kept in the folder that COMPALIGN_RESULTS names, so an interrupted benchmark goes on from there.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import cli, watch
from benchmarks.tables import RESULTS, Table
from compalign_ray import api


@dataclass(frozen=True)
class FirstRun:
    table: Table
    budget: str

    @property
    def name(self) -> str:
        return f"{self.table.name}-{self.budget}"

    @property
    def study(self) -> Path:
        return RESULTS / self.name / "study"

    def space(self) -> Path:
        """Return the space that `init` writes."""
        space = RESULTS / f"{self.table.name}.yaml"
        if not space.exists():
            files = self.table.files()
            train = files.pop("train")
            options = [word for split, file in files.items() for word in (f"--{split}", file)]
            subprocess.run(cli("init", train, *options, "--metric", self.table.metric, "--out", space), check=True)
        return space

    def result(self) -> dict:
        """Run the study from a cold cache and export the cell that it recommends, unless that has been done."""
        return kept(f"{self.name}-run", self._run)

    def model(self) -> Path:
        self.result()
        return RESULTS / f"{self.name}-model"

    def outcome(self) -> str:
        run = self.result()
        cell = run["cell"]
        return f"{cell['cell']}; {cell['test_mean']:.3f} over its seeds; ended after {run['seconds']:.0f} s"

    def _run(self) -> dict:
        model = RESULTS / f"{self.name}-model"
        cache = {"COMPALIGN_CACHE": str(self.study.with_name("cache"))}
        run = watch(cli("run", self.space(), "--budget", self.budget, "--cpus", 2, "--out", self.study), **cache)
        (RESULTS / f"{self.name}.txt").write_text(run.stdout)
        export = watch(cli("export", self.study, model), **cache)
        chosen = json.loads((model / "model.json").read_text())["cell"]
        (cell,) = (row for row in api.read(self.study).summary.to_pylist() if row["cell"] == chosen)
        return {"seconds": run.seconds, "cpu": run.cpu_seconds + export.cpu_seconds, "memory": run.peak, "cell": cell}


def kept(name: str, measure: Callable[[], dict], *, wanted: bool = True) -> dict:
    """Return the result of this name. If there is none yet, it is measured if `wanted`, and is otherwise empty."""
    path = RESULTS / f"{name}.json"
    if wanted and not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text()) if path.exists() else {}


def sides_parser(description: str, tables: Sequence[Table]) -> argparse.ArgumentParser:
    """Return the arguments of a benchmark that sets our first runs beside other tools."""
    parser = argparse.ArgumentParser(description=description)
    by_name = {table.name: table for table in tables}

    def corpus(name: str) -> Table:
        return by_name.get(name) or parser.error(f"There is no corpus {name}. Choose from: {', '.join(by_name)}.")

    parser.add_argument("tables", nargs="*", type=corpus, default=tables, metavar="CORPUS", help=", ".join(by_name))
    parser.add_argument(
        "--measure",
        nargs="*",
        choices=["ours", "theirs"],
        default=["ours", "theirs"],
        help="Ours needs two idle cores. Theirs counts CPU time, and needs none. With neither, kept results are shown.",
    )
    return parser
