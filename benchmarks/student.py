"""The student of a first run, beside its teacher and scikit-learn's n-grams: score, size, and speed on one thread.

All three are fitted on train and dev, and answer the whole test split in one call. The student is loaded anew for it,
so it has cut no word of those texts before.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.first_runs import FirstRun, kept, sides_parser
from benchmarks.measuring import cli, cpu_seconds, show, watch
from benchmarks.peers import Contest, Predict, ngrams
from benchmarks.tables import BANKING, CLINC, RESULTS, SCORES, Table
from compalign_ray import api

BUDGET = "10m"


def tried(table: Table, predict: Predict, size: int) -> dict:
    texts, labels = table.split("test")
    predict(["to load what is loaded late"])
    answers = []
    seconds = cpu_seconds(lambda: answers.extend(predict(texts)))
    return {"score": SCORES[table.metric](labels, np.array(answers, str)), "bytes": size, "rate": len(texts) / seconds}


def exported(table: Table, folder: Path) -> dict:
    model = api.load_model(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return tried(table, lambda texts: model.predict(texts).labels, size)


def ours(run: FirstRun) -> dict:
    teacher = run.model()
    student = RESULTS / f"{run.name}-student"
    watch(cli("export", run.study, student, "--cell", "student"), COMPALIGN_CACHE=str(run.study.with_name("cache")))
    in_study = {row["cell"]: row["test_mean"] for row in api.read(run.study).summary.to_pylist()}
    folders = {run.result()["cell"]["cell"]: teacher, "student": student}
    with threadpool_limits(1):
        return {cell: exported(run.table, folder) | {"seeds": in_study[cell]} for cell, folder in folders.items()}


def theirs(table: Table) -> dict:
    with threadpool_limits(1):
        fitted = ngrams(Contest(table.split("train"), table.split("dev"), SCORES[table.metric], np.inf, RESULTS))
        return {"scikit-learn's n-grams": tried(table, fitted.predict, fitted.size)}


def main(arguments: Sequence[str] = ()) -> None:
    options = sides_parser(__doc__, [BANKING, CLINC]).parse_args(arguments)
    torch.set_num_threads(1)
    for table in options.tables:
        run = FirstRun(table, BUDGET)
        results = kept(f"{run.name}-student", partial(ours, run), wanted="ours" in options.measure)
        results |= kept(f"{table.name}-student-peer", partial(theirs, table), wanted="theirs" in options.measure)
        rows = []
        for name, found in results.items():
            seeds = f"{found['seeds']:.3f}" if "seeds" in found else ""
            rows.append([name, f"{found['score']:.3f}", seeds, f"{found['bytes'] / 1e6:.1f}", f"{found['rate']:,.0f}"])
        show(table.name, ["Model", table.metric, "Mean of the study's seeds", "MB", "Texts a second"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
