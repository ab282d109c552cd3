"""What a first run's exported model does in use: several labels, refitting, calibration, abstaining and ONNX.

It shares its studies with `own_table`. ONNX is compared with that of another release, so COMPALIGN_RELEASE has to
name a checkout of it.
"""

import importlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from pyarrow import csv
from sentence_transformers import SentenceTransformer
from sklearn.metrics import accuracy_score, f1_score
from threadpoolctl import threadpool_limits

from benchmarks.data import DATA
from benchmarks.first_runs import FirstRun, kept
from benchmarks.measuring import cli, cpu_seconds, seconds, show
from benchmarks.peers import MINILM
from benchmarks.tables import BANKING, BANKING_10, CLINC, EMOTION, NLU, RESULTS, Table
from compalign_ray import api
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.report.calibration import Answers
from compalign_ray.tasks.mixing import Mixing

TIMED_TEXTS = 1000
REPEATS = 5
TURNS = 12
RELEASE_SPACE = f"""
task: {{format: table, train: {DATA / BANKING_10.source}, label: category, limit: {{train: 500, dev: 60, test: 20}}}}
embeddings: {{P: {{encoder: {MINILM}}}, T: {{tokens: {MINILM}}}, G: {{path: {DATA / "vectors/glove.zip"}}}}}
grid: {{model: [ngram-linear, linear-probe, lstm-classify], views: [P, T, G]}}
samples: 1
asha: {{max_epochs: 1}}
confirm: {{seeds: 1}}
"""
RELEASE_CELLS = {
    "probe": ("linear-probe P", "onnx"),
    "probe-int8": ("linear-probe P", "onnx-int8"),
    "tokens": ("lstm-classify T", "onnx"),
    "words": ("lstm-classify G", "onnx"),
    "ngrams": ("ngram-linear", "onnx"),
}
OUTSIDE_SHARE = 1000 / 5500
"""The share of CLINC150's test queries that are out of scope, as its paper gives it. On dev it is 3%."""


def exported(table: Table, budget: str, name: str, **options) -> Path:
    run = FirstRun(table, budget)
    run.result()
    folder = RESULTS / f"{run.name}-{name}"
    if not (folder / "model.json").exists():
        api.export(run.study, folder, **options)
    return folder


def several_labels() -> dict:
    return {"NLU++ banking, 10m": FirstRun(NLU, "10m").outcome()}


def refitting() -> dict:
    texts, labels = BANKING_10.split("test")
    found = {"Banking77 with ten examples an intent, 5m": FirstRun(BANKING_10, "5m").outcome()}
    folders = {
        "Its export": FirstRun(BANKING_10, "5m").model(),
        "With --no-refit": exported(BANKING_10, "5m", "no-refit", refit=False),
        "With --cell 'linear-probe text'": exported(BANKING_10, "5m", "probe", cell="linear-probe text"),
    }
    for name, folder in folders.items():
        found[name] = f"{accuracy_score(labels, api.load_model(folder).predict(texts).labels):.3f}"
    return found


def calibration() -> dict:
    found = {}
    for table in (BANKING, EMOTION):
        model = api.load_model(FirstRun(table, "10m").model())
        texts, labels = table.split("test")
        scaled = model.predict(texts).probabilities
        after = Answers(np.array([model.labels.index(label) for label in labels]), scaled.argmax(1), scaled)
        before = after.scaled(Mixing(), 1 / model.description["temperature"])
        errors = f"{after.calibration_error():.3f} ({before.calibration_error():.3f})"
        found[f"Calibration error on {table.name}'s test split (before the export's temperature)"] = errors
    return found


def abstaining() -> dict:
    """Choose P on dev with its 100 out-of-scope queries, and score the abstentions on test with its 1,000."""
    model = api.load_model(FirstRun(CLINC, "10m").model())

    def confidences(split: str) -> tuple[np.ndarray, np.ndarray]:
        inside = CLINC.split(split)[0]
        outside = csv.read_csv(DATA / f"clinc150/out-of-scope-{split}.csv")["text"].to_pylist()
        best = model.predict(inside + outside).probabilities.max(1)
        return best, np.arange(len(best)) >= len(inside)

    dev, outside_dev = confidences("dev")
    test, outside_test = confidences("test")
    odds = OUTSIDE_SHARE / (1 - OUTSIDE_SHARE)
    factor = odds * np.sum(~outside_dev) / np.sum(outside_dev)
    weightings = {"as it is": None, "weighted to the share in use": np.where(outside_dev, factor, 1)}
    found = {}
    for name, weights in weightings.items():
        scores = {p: f1_score(outside_dev, dev < p, sample_weight=weights) for p in np.arange(0.05, 1, 0.05)}
        limit = max(scores, key=scores.__getitem__)
        found[f"CLINC150, F1 on the out-of-scope queries; dev {name} gives P = {limit:.2f}"] = (
            f"{f1_score(outside_test, test < limit):.3f}"
        )
    return found


def parity() -> dict:
    found = {}
    for table in (BANKING, EMOTION):
        folder = exported(table, "10m", "onnx", format="onnx")
        texts = table.split("test")[0]
        expected = api.load_model(folder).predict(texts)
        labels, probabilities = OnnxModel(folder, threads=1).predict(texts)
        changed = sum(label != other for label, other in zip(labels, expected.labels, strict=True))
        difference = np.abs(probabilities - expected.probabilities).max()
        found[f"ONNX against torch on {table.name}'s test split"] = f"{changed} labels differ; {difference:.1e}"
    return found


def probe(format: str) -> Path:
    return exported(BANKING, "10m", f"probe-{format}", format=format, cell="linear-probe text")


def int8() -> dict:
    """The peer only encodes, with the best of three batch sizes. The graphs also classify."""
    texts, labels = BANKING.split("test")
    sample = texts[:: len(texts) // TIMED_TEXTS]
    encoder = SentenceTransformer(MINILM, device="cpu")
    peer = min(cpu_seconds(partial(encoder.encode, sample, batch_size=size)) for size in (16, 32, 64))
    found = {"Texts a second from sentence-transformers": f"{len(sample) / peer:.0f}"}
    for format in ("onnx", "onnx-int8"):
        model = OnnxModel(probe(format), threads=1)
        score = accuracy_score(labels, model.predict(texts)[0])
        our_seconds = cpu_seconds(partial(model.predict, sample))
        found[f"linear-probe as {format}"] = (
            f"{len(sample) / our_seconds:.0f} ({peer / our_seconds:.2f}×); accuracy {score:.4f}"
        )
    return found


def load_with_its_code(folder: Path) -> OnnxModel:
    """Load an export on one thread with the code that it carries."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "runtime"]:
        del sys.modules[name]
    with patch.object(sys, "path", [str(folder), *sys.path]), patch.object(sys, "dont_write_bytecode", True):
        return importlib.import_module("runtime.model").OnnxModel(folder, threads=1)


def against_release() -> dict:
    """Both releases export the cells of one small study, and then take turns on the same texts."""
    release = {"env": os.environ | {"PYTHONPATH": os.environ["COMPALIGN_RELEASE"]}, "cwd": RESULTS}
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    study = RESULTS / "release-study"
    if not study.exists():
        space = RESULTS / "release.yaml"
        space.write_text(RELEASE_SPACE)
        run(cli("run", space, "--out", study, "--in-process"), **release)
    file = RESULTS / "one-text.txt"
    file.write_text("My card has not arrived yet.\n")
    texts = BANKING.split("test")[0]
    found = {}
    for name, (cell, format) in RELEASE_CELLS.items():
        folders = [RESULTS / f"{side}-{name}" for side in ("new", "old")]
        for folder, options in zip(folders, ({}, release), strict=True):
            if not folder.exists():
                run(cli("export", study, folder, "--cell", cell, "--format", format), **options)
        models = list(map(load_with_its_code, folders))
        samples = [texts[turn::TURNS] for turn in range(TURNS)]
        times = [[cpu_seconds(partial(model.predict, sample)) / len(sample) for model in models] for sample in samples]
        scripts = [partial(run, [sys.executable, folder / "predict.py", file]) for folder in folders]
        starts = [[seconds(script) for script in scripts] for _ in range(REPEATS)]
        sizes = [sum(path.stat().st_size for path in folder.glob("graphs/*")) for folder in folders]
        found[f"{cell} as {format} (the release's)"] = (
            "{:.2f} ({:.2f}) ms a text; ".format(*1000 * np.mean(times, 0))
            + "{:.1f} ({:.1f}) MB; ".format(*np.divide(sizes, 1e6))
            + "a cold start {:.2f} ({:.2f}) s".format(*np.min(starts, 0))
        )
    return found


def main() -> None:
    torch.set_num_threads(1)
    rows = []
    for measure in (several_labels, refitting, calibration, abstaining, parity, int8, against_release):
        with threadpool_limits(1):
            rows += kept(f"shipping-{measure.__name__}", measure).items()
    show("Exported models in use", ["", ""], rows)
