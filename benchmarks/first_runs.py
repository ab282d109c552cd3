"""Public tables through `init`, `run --budget` and `export`, unedited, for the benchmarks that judge the result.

Each result is kept in the folder that COMPALIGN_RESULTS names, so an interrupted benchmark goes on from there.
"""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.data import DATA
from benchmarks.measuring import cli, watch
from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

RESULTS = Path(os.environ.get("COMPALIGN_RESULTS", "studies/first-runs")).absolute()


@dataclass(frozen=True)
class Table:
    name: str
    train: str
    """A file in DATA, with the test split and perhaps a dev split beside it."""
    metric: str

    def space(self) -> Path:
        """Return the space that `init` writes."""
        space = RESULTS / f"{self.name}.yaml"
        if not space.exists():
            RESULTS.mkdir(parents=True, exist_ok=True)
            train = DATA / self.train
            files = {split: train.with_stem(split) for split in ("dev", "test")}
            options = [word for split, file in files.items() if file.exists() for word in (f"--{split}", file)]
            subprocess.run(cli("init", train, *options, "--metric", self.metric, "--out", space), check=True)
        return space

    def split(self, name: str) -> tuple[list[str], list]:
        """Return the texts and the labels of one of the study's splits."""
        rows = load_corpus(load_space(self.space()).space.task, 0, SILENT).splits[name]
        return rows["text"].to_pylist(), rows["label"].to_pylist()

    def study(self, budget: str) -> Path:
        return RESULTS / f"{self.name}-{budget}" / "study"

    def model(self, budget: str) -> Path:
        return RESULTS / f"{self.name}-{budget}-model"

    def run(self, budget: str) -> dict:
        """Run the study from a cold cache and export the cell that it recommends, unless that has been done."""
        return kept(f"{self.name}-{budget}-run", partial(self._run, budget))

    def _run(self, budget: str) -> dict:
        study = self.study(budget)
        cache = {"COMPALIGN_CACHE": str(study.with_name("cache"))}
        watched = watch(cli("run", self.space(), "--budget", budget, "--cpus", 2, "--out", study), **cache)
        (RESULTS / f"{self.name}-{budget}.txt").write_text(watched.stdout)
        subprocess.run(cli("export", study, self.model(budget)), env=os.environ | cache, check=True)
        chosen = json.loads((self.model(budget) / "model.json").read_text())["cell"]
        (cell,) = (row for row in api.read(study).summary.to_pylist() if row["cell"] == chosen)
        return {"seconds": watched.seconds, "cpu": watched.cpu_seconds, "memory": watched.peak, "cell": cell}


BANKING = Table("banking77", "banking77/train.csv", "accuracy")
BANKING_10 = Table("banking77-10", "banking77/train-10.csv", "accuracy")
EMOTION = Table("emotion", "tweeteval-emotion/train.csv", "macro-f1")
CLINC = Table("clinc150", "clinc150/train.csv", "accuracy")
NLU = Table("nlupp", "nlupp-banking/train.jsonl", "micro-f1")


def kept(name: str, measure: Callable[[], dict]) -> dict:
    path = RESULTS / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def outcome(run: dict) -> str:
    cell = run["cell"]
    return f"{cell['cell']}; {cell['test_mean']:.3f} over its seeds; ended after {run['seconds']:.0f} s"
