"""Trials per GPU-hour, of our pack and of plain PyTorch:  python -m benchmarks.gpu

It needs only torch, numpy and safetensors, and uses Triton if that is there. The texts are generated. It starts no
further row once its minutes are over. `--device cpu` rehearses it without a card, on a few short texts.
"""

import argparse
import gc
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean, stdev

import torch

from benchmarks.gpu_corpus import TOKEN_VIEW, WORD_VIEWS, Corpus
from benchmarks.gpu_sides import HIDDEN, TRIAL_TEXTS, Case, Run, run_pack, run_peer, side_by_side
from benchmarks.plain import MODELS
from compalign_ray.models.kernels import triton_lstm
from compalign_ray.training.precision import computing_in

NETWORKS = [*((model, WORD_VIEWS) for model in MODELS), ("lstm-classify", TOKEN_VIEW)]
TOLERANCES = {"float32": 1e-3, "tf32": 2e-2}
"""The relative error that each precision may have."""
PARITY_DOCUMENTS = 6
PROCESSES = (1, 2, 4, 8)
PACKS = (1, 4, 8, 16)
COMPARED_PACK = 8
SEEDS = 4
"""Accuracy is that of so many trials, which is one of `PROCESSES` and at most `COMPARED_PACK`."""
EPOCHS = 5
TIMED_EPOCHS = 2
REHEARSAL = Corpus(documents=4, words=100, longest=8)
Peer = Callable[[Case, int, int], Run]
"""Runs the peer on a case, in a number of processes and for a number of epochs."""


def parity(case: Case, precision: str) -> float:
    """Return the largest error of the eager logits and of any gradient, relative to its size, against float64."""
    case = replace(case, corpus=replace(case.corpus, documents=PARITY_DOCUMENTS, longest=min(case.corpus.longest, 200)))
    exact = replace(case, device=torch.device("cpu")).learner(0, torch.float64)
    exact.model.double()
    # A token view always gives float32.
    exact.model.views.register_forward_hook(lambda _module, _texts, views: [view.double() for view in views])
    results = []
    with computing_in(precision):
        for trainer in (case.learner(0), exact):
            batch = next(trainer.task.batches("train", None))
            phase = trainer.phases[-1]
            values = [trainer.model.predict(batch), *torch.autograd.grad(phase.loss(batch).value, phase.parameters)]
            results.append([value.detach().cpu().double() for value in values])
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(*results, strict=True)]).max().item()


def _pack(case: Case, trials: int, epochs: int, **options: bool) -> Run | None:
    """Return None if the pack does not fit the card."""
    gc.collect()
    torch.cuda.empty_cache()
    try:
        run = run_pack(case, trials, epochs, **options)
    except torch.OutOfMemoryError:
        return None
    for note in run.notes:
        print(f"{case.model}: {note}", file=sys.stderr)
    return run


def _rate(run: Run | None, case: Case) -> str:
    if run is None:
        return "out of memory"
    return f"{run.trials_an_hour(case.corpus):.0f}" + (" (fell back: see stderr)" if run.notes else "")


def _accuracy(run: Run) -> str:
    return f"{fmean(run.accuracies[:SEEDS]):.3f} ± {stdev(run.accuracies[:SEEDS]):.3f}"


def comparison(cases: Sequence[Case], peer: Peer) -> Iterator[list[str]]:
    for case in cases:
        _pack(case, 1, 1)  # loads libraries and compiles the kernel, which a worker does only once
        ours = _pack(case, COMPARED_PACK, EPOCHS) or run_pack(case, SEEDS, EPOCHS)
        torch.cuda.empty_cache()
        peers = {count: peer(case, count, EPOCHS if count == SEEDS else TIMED_EPOCHS) for count in PROCESSES}
        ratio = ours.trials_an_hour(case.corpus) / max(run.trials_an_hour(case.corpus) for run in peers.values())
        rates = [_rate(ours, case), ", ".join(_rate(run, case) for run in peers.values()), f"{ratio:.1f}×"]
        yield [case.model, case.views, str(len(ours.accuracies)), *rates, _accuracy(ours), _accuracy(peers[SEEDS])]


def breakdown(case: Case) -> Iterator[list[str]]:
    with computing_in("tf32"):
        has_kernel = triton_lstm.kernel_suits(HIDDEN, case.device)
    for kernel in (False, True):
        _pack(case, 1, 1, kernel=kernel)  # loads libraries, and shows why the kernel is not used if it has failed
    for trials, graphs in [(1, False), *((trials, True) for trials in PACKS)]:
        in_cudnn = _rate(_pack(case, trials, TIMED_EPOCHS, graphs=graphs, kernel=False), case)
        in_kernel = _rate(_pack(case, trials, TIMED_EPOCHS, graphs=graphs), case) if has_kernel else "none"
        yield [str(trials), "graph" if graphs else "eager", in_cudnn, in_kernel]


def errors(cases: Sequence[Case], wrong: list[str]) -> Iterator[list[str]]:
    """Add to `wrong` the name of each case whose error is too large."""
    for case in cases:
        found = {precision: parity(case, precision) for precision in TOLERANCES}
        wrong += [f"{case.model} over {case.views} in {name}" for name in found if not found[name] < TOLERANCES[name]]
        yield [case.model, case.views, *(f"{error:.1e}" for error in found.values())]


def _table(title: str, header: Sequence[str], rows: Iterable[list[str]], deadline: float) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'| --- ' * len(header)}|", flush=True)
    rows = iter(rows)
    while time.monotonic() < deadline:
        if (row := next(rows, None)) is None:
            return
        print(f"| {' | '.join(row)} |", flush=True)
    print("\nThe time is over. Raise --minutes for any further rows.")


@contextmanager
def _peer_processes() -> Iterator[Peer]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with context.Manager() as manager, ProcessPoolExecutor(max(PROCESSES), context) as pool:

        def peer(case: Case, processes: int, epochs: int) -> Run:
            together = manager.Barrier(processes)
            runs = [pool.submit(run_peer, case, seed, epochs, together) for seed in range(processes)]
            return side_by_side([run.result() for run in runs])

        yield peer


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--documents", type=int, default=1024, help="The training texts of a measured epoch.")
    parser.add_argument("--minutes", type=float, default=4)
    options = parser.parse_args(arguments)
    device = torch.device(options.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        print("\nNo GPU here: trials per GPU-hour are not measured.")
        return
    deadline = time.monotonic() + 60 * options.minutes
    torch.set_num_threads(1)
    corpus = Corpus(options.documents, words=30_000, longest=1000) if device.type == "cuda" else REHEARSAL
    cases = [Case(model, views, corpus, device) for model, views in NETWORKS]
    name = torch.cuda.get_device_name() if device.type == "cuda" else "A rehearsal on a CPU"
    print(f"\n{name}, with torch {torch.__version__}. A trial is priced as {TRIAL_TEXTS:,} training texts.")

    wrong: list[str] = []
    _table("Relative error against float64", ["Model", "Views", *TOLERANCES], errors(cases, wrong), deadline)
    header = ["Trials at once", "Step", "cuDNN", "Triton kernel"]
    _table(f"Trials an hour of {cases[0].model}", header, breakdown(cases[0]), deadline)
    header = ["Model", "Views", "Pack", "Ours", f"The peer in {', '.join(map(str, PROCESSES))} processes"]
    header += ["Ours over its best (must 3×, goal 10×)", "Our dev accuracy", "The peer's"]
    with _peer_processes() as peer:
        _table("Trials an hour beside plain PyTorch", header, comparison(cases, peer), deadline)
    if wrong:
        sys.exit(f"These differ from their float64 reference: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
