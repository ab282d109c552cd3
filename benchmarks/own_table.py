"""A first run on three public tables, beside the peers in `peers.py`.

It needs `pip install fasttext setfit`, and an hour and a half on two idle cores.
"""

import time
from functools import partial

import numpy as np
import torch
from sklearn.metrics import accuracy_score, f1_score
from threadpoolctl import threadpool_limits

from benchmarks.first_runs import BANKING, CLINC, EMOTION, RESULTS, Table, kept, outcome
from benchmarks.measuring import cpu_seconds, show
from benchmarks.peers import PEERS
from compalign_ray import api

TIMED_TEXTS = 500
SCORES = {"accuracy": accuracy_score, "macro-f1": partial(f1_score, average="macro")}
BUDGETS = {BANKING: ["2m", "10m"], EMOTION: ["10m", "30m"], CLINC: ["10m"]}


def tried(table: Table, predict, size: int) -> dict:
    texts, labels = table.split("test")
    score = SCORES[table.metric](labels, np.array(predict(texts)))
    sample = texts[:: len(texts) // TIMED_TEXTS]
    return {"score": score, "bytes": size, "rate": len(sample) / cpu_seconds(partial(predict, sample))}


def product(table: Table, budget: str) -> dict:
    run = table.run(budget)
    folder = table.model(budget)
    model = api.load_model(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return tried(table, lambda texts: model.predict(texts).labels, size) | {"cpu": run["cpu"], "note": outcome(run)}


def peer(table: Table, name: str) -> dict:
    train, dev = ((texts, np.array(labels)) for texts, labels in map(table.split, ("train", "dev")))
    start = time.process_time()
    predict, size = PEERS[name](train, dev, SCORES[table.metric], RESULTS)
    return {"cpu": time.process_time() - start} | tried(table, predict, size)


def main() -> None:
    torch.set_num_threads(1)
    for table, budgets in BUDGETS.items():
        results = {}
        for budget in budgets:
            table.run(budget)
        with threadpool_limits(1):
            for budget in budgets:
                results[f"--budget {budget}"] = kept(f"{table.name}-{budget}", partial(product, table, budget))
            for name in PEERS:
                results[name] = kept(f"{table.name}-{name}", partial(peer, table, name))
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
        show(table.name, ["Model", table.metric, "CPU s", "MB", "Texts a second", ""], rows)
