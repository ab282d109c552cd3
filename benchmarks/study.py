"""A study of 60 trials against two plain Tune scripts, from the command's start to its end.

The task is the last 60 words of 512 IMDB reviews, with 256 more for dev: on two cores the peers would
need days for whole reviews in number. Short texts repeat fewer words, which favours the peers.
"""

import csv
import json
import os
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from benchmarks.data import imdb_space
from benchmarks.measuring import cli, show, verdict, watch
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

EVERY = int(os.environ.get("BENCH_PLAIN_EVERY", 1))
"""The script without ASHA runs one trial in this many. Its trials cost the same, so its time is scaled up."""


def write_space(folder: Path) -> Path:
    source = imdb_space("task.limit={train: 512, dev: 256, test: 16}").space
    for name, rows in load_corpus(source.task, 0, SILENT).splits.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            endings = ((" ".join(row["text"].split()[-60:]), row["label"]) for row in rows.to_pylist())
            csv.writer(file).writerows([("text", "label"), *endings])
    space = {
        "task": {"format": "table", "train": "train.csv", "dev": "dev.csv", "test": "test.csv"},
        "embeddings": {name: {"path": view.path} for name, view in source.embeddings.items()},
        "grid": {"model": ["lstm-classify", "align-embed-separate"]},
        "search": {"lr": {"loguniform": [1e-4, 1e-2]}},
        "samples": 30,
        "asha": {"max_epochs": 9},
        "confirm": {"seeds": 0},
    }
    (folder / "space.yaml").write_text(yaml.safe_dump(space, sort_keys=False))
    return folder / "space.yaml"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        space, out = write_space(Path(name)), Path(name) / "out"
        prepare(load_space(space), SILENT)  # every side starts from the same warm cache
        ours = watch(cli("run", space, "--out", out)).seconds
        scores = pq.read_table(out / "summary.parquet")["dev_score"].to_pylist()
        epochs = sum(pq.read_table(out / "trials.parquet")["epochs"].to_pylist())
        rows = [["compalign-search run", f"{ours:.0f}", epochs, ", ".join(f"{s:.3f}" for s in scores), ""]]
        for title, mode, every, must in (
            ("ASHA, reused actors", "asha", 1, 2.5),
            ("Every trial to the end", "all", EVERY, 6),
        ):
            run = watch([sys.executable, "-m", "benchmarks.plain_tune", str(space), mode, str(every)])
            scores, epochs, fitting = json.loads(run.stdout.splitlines()[-1])
            took = run.seconds + fitting * (every - 1)
            if every > 1:
                title += f" (one in {every} run, time scaled)"
            rows.append(
                [
                    title,
                    f"{took:.0f}",
                    epochs * every,
                    ", ".join(f"{s:.3f}" for s in scores),
                    verdict(took / ours, must),
                ]
            )
    header = ["", "Seconds", "Epochs", "Winners' dev accuracy", "Speed-up"]
    show("A study of 60 trials (ASHA: must 2.5×, goal 5×; to the end: must 6×, goal 15×)", header, rows)
