"""A first run on public tables, beside the peers in `peers.py`.

The peers need `pip install fasttext setfit "model2vec[distill]"`, and about five hours of one core.
"""

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.first_runs import FirstRun, kept, sides_parser
from benchmarks.measuring import cpu_seconds, show
from benchmarks.peers import PEERS, Contest
from benchmarks.tables import BANKING, BANKING_10, CLINC, EMOTION, RESULTS, SCORES, Table
from compalign_ray import api

TIMED_TEXTS = 500
MINUTES = {EMOTION: 10, BANKING_10: 5, BANKING: 10, CLINC: 10}
"""Our budget on two cores, whose CPU time each peer gets."""
OTHER_BUDGETS = {BANKING: ["2m"], EMOTION: ["30m"]}


def tried(table: Table, predict, size: int) -> dict:
    texts, labels = table.split("test")
    score = SCORES[table.metric](labels, np.array(predict(texts)))
    sample = texts[:: len(texts) // TIMED_TEXTS]
    return {"score": score, "bytes": size, "rate": len(sample) / cpu_seconds(partial(predict, sample))}


def product(run: FirstRun) -> dict:
    folder = run.model()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    with threadpool_limits(1):
        model = api.load_model(folder)
        found = tried(run.table, lambda texts: model.predict(texts).labels, size)
    return found | {"cpu": run.result()["cpu"], "note": run.outcome()}


def peer(table: Table, name: str) -> dict:
    with threadpool_limits(1):
        contest = Contest(table.split("train"), table.split("dev"), SCORES[table.metric], 120 * MINUTES[table], RESULTS)
        fitted = PEERS[name](contest)
        spent = contest.seconds - contest.left()
        return tried(table, fitted.predict, fitted.size) | {"cpu": spent, "note": fitted.chosen}


def main(arguments: Sequence[str] = ()) -> None:
    parser = sides_parser(__doc__, list(MINUTES))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    for table in options.tables:
        results = {}
        for budget in (f"{MINUTES[table]}m", *OTHER_BUDGETS.get(table, ())):
            run = FirstRun(table, budget)
            results[f"--budget {budget}"] = kept(run.name, partial(product, run), wanted="ours" in options.measure)
        for name in options.peers:
            results[name] = kept(f"{table.name}-{name}", partial(peer, table, name), wanted="theirs" in options.measure)
        rows = [
            [name, f"{r['score']:.3f}", f"{r['cpu']:.0f}", f"{r['bytes'] / 1e6:.1f}", f"{r['rate']:,.0f}", r["note"]]
            for name, r in results.items()
            if r
        ]
        show(table.name, ["Model", table.metric, "CPU s", "MB", "Texts a second", ""], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
