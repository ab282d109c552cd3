"""The GPU benchmark, rehearsed on a CPU."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
import torch

from benchmarks import gpu, gpu_sides
from benchmarks.gpu_corpus import TOKEN_VIEW, Corpus
from benchmarks.gpu_sides import Case, Run, run_pack, run_peer

CPU = torch.device("cpu")


@pytest.mark.slow
def test_the_command_prints_every_table(monkeypatch, capsys):
    smaller = {"NETWORKS": gpu.NETWORKS[1::4], "PROCESSES": (2,), "PACKS": (2,), "COMPARED_PACK": 2, "SEEDS": 2}
    monkeypatch.setattr(gpu_sides, "HIDDEN", 8)
    for name, value in smaller.items():
        monkeypatch.setattr(gpu, name, value)
    monkeypatch.setattr(gpu, "ProcessPoolExecutor", lambda count, _: ThreadPoolExecutor(count))  # which start sooner
    gpu.main(["--device", "cpu"])
    printed = capsys.readouterr().out
    assert re.search(r"\| 1 \| eager \| \d+ \|.*\| 2 \| graph \| \d+ \| none \|", printed, re.DOTALL)
    assert len(re.findall(r"\| 2 \| \d+ \| \d+ \| [\d.]+× \| [\d. ±]+ \| [\d. ±]+ \|", printed)) == 2


@pytest.mark.slow
def test_both_sides_learn_the_generated_labels(monkeypatch):
    monkeypatch.setattr(gpu_sides, "HIDDEN", 16)
    monkeypatch.setattr(gpu_sides, "BATCH_SIZE", 16)
    monkeypatch.setattr(gpu_sides, "LR", 1e-2)
    case = Case("lstm-classify", TOKEN_VIEW, Corpus(documents=320, words=100, longest=120), CPU)
    assert run_pack(case, 1, 3).accuracies[0] > 0.7
    assert run_peer(case, 0, 3, Barrier(1)).accuracies[0] > 0.7


def test_a_trial_pays_for_its_first_epoch_once():
    four_epochs = Corpus(documents=gpu_sides.TRIAL_TEXTS // 4, words=100, longest=8)
    assert Run([30, 9, 11], [0.5, 0.5]).trials_an_hour(four_epochs) == 2 * 3600 / (30 + 3 * 10)


@pytest.mark.slow
def test_it_imports_nothing_that_a_bare_gpu_host_lacks():
    lacking = {"ray", "spacy", "gensim", "pydantic", "numba", "psutil", "pyarrow", "scipy", "sklearn", "yaml", "triton"}
    command = [sys.executable, "-c", "import sys, benchmarks.gpu; print(*sys.modules)"]
    modules = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert not lacking & set(modules.split())
