"""Three public tables through `init`, `run --budget` and `export`, beside the peers in `peers.py`.

It needs `pip install fasttext setfit`, and an hour and a half on two idle cores. Each result is kept in the folder
that COMPALIGN_RESULTS names, so an interrupted benchmark goes on from there.
"""

import json
import os
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import accuracy_score, f1_score
from threadpoolctl import threadpool_limits

from benchmarks.data import DATA
from benchmarks.measuring import cli, cpu_seconds, show, watch
from benchmarks.peers import PEERS
from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

RESULTS = Path(os.environ.get("COMPALIGN_RESULTS", "studies/own-table")).absolute()
TIMED_TEXTS = 500
SCORES = {"accuracy": accuracy_score, "macro-f1": partial(f1_score, average="macro")}
TABLES = {
    "banking77": ("accuracy", ["2m", "10m"]),
    "tweeteval-emotion": ("macro-f1", ["10m", "30m"]),
    "clinc150": ("accuracy", ["10m"]),
}
"""Each table's metric and budgets. A budget of 30m extends the study of 10m; every other starts with a cold cache."""


def kept(name: str, measure) -> dict:
    path = RESULTS / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def first_space(table: str) -> Path:
    space = RESULTS / f"{table}.yaml"
    if not space.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        files = {split: DATA / table / f"{split}.csv" for split in ("dev", "test")}
        options = [word for split, file in files.items() if file.exists() for word in (f"--{split}", file)]
        options += ["--metric", TABLES[table][0], "--out", space]
        subprocess.run(cli("init", DATA / table / "train.csv", *options), check=True)
    return space


def split_of(table: str, name: str) -> tuple[list[str], np.ndarray]:
    rows = load_corpus(load_space(first_space(table)).space.task, 0, SILENT).splits[name]
    return rows["text"].to_pylist(), np.array(rows["label"].to_pylist())


def tried(table: str, predict, size: int) -> dict:
    texts, labels = split_of(table, "test")
    score = SCORES[TABLES[table][0]](labels, np.array(predict(texts)))
    sample = texts[:: len(texts) // TIMED_TEXTS]
    return {"score": score, "bytes": size, "rate": len(sample) / cpu_seconds(partial(predict, sample))}


def search(table: str, budget: str) -> dict:
    """Run the study, and export the cell that it recommends."""
    folder = RESULTS / f"{table}-{'10m' if budget == '30m' else budget}"
    command = cli("run", first_space(table), "--budget", budget, "--cpus", 2, "--out", folder / "study")
    watched = watch(command, COMPALIGN_CACHE=str(folder / "cache"))
    (RESULTS / f"{table}-{budget}.txt").write_text(watched.stdout)
    api.export(folder / "study", RESULTS / f"{table}-{budget}-model")
    cells = api.read(folder / "study").summary.to_pylist()
    return {"seconds": watched.seconds, "cpu": watched.cpu_seconds, "memory": watched.peak, "cells": cells}


def product(table: str, budget: str) -> dict:
    run = kept(f"{table}-{budget}-run", partial(search, table, budget))
    folder = RESULTS / f"{table}-{budget}-model"
    model = api.load_model(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    (cell,) = (row for row in run["cells"] if row["cell"] == model.description["cell"])
    note = f"{cell['cell']}; {cell['test_mean']:.3f} over its seeds; ended after {run['seconds']:.0f} s"
    return tried(table, lambda texts: model.predict(texts).labels, size) | {"cpu": run["cpu"], "note": note}


def peer(table: str, name: str) -> dict:
    train, dev = split_of(table, "train"), split_of(table, "dev")
    start = time.process_time()
    predict, size = PEERS[name](train, dev, SCORES[TABLES[table][0]], RESULTS)
    return {"cpu": time.process_time() - start} | tried(table, predict, size)


def main() -> None:
    torch.set_num_threads(1)
    for table, (metric, budgets) in TABLES.items():
        first_space(table)
        results = {f"--budget {own}": kept(f"{table}-{own}", partial(product, table, own)) for own in budgets}
        with threadpool_limits(1):
            results |= {name: kept(f"{table}-{name}", partial(peer, table, name)) for name in PEERS}
        rows = [
            [
                name,
                f"{r['score']:.3f}",
                f"{r['cpu']:.0f}",
                f"{r['bytes'] / 1e6:.1f}",
                f"{r['rate']:,.0f}",
                r.get("note", ""),
            ]
            for name, r in results.items()
        ]
        show(table, ["Model", metric, "CPU s", "MB", "Texts a second", ""], rows)
