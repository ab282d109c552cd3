"""The two sides of the GPU benchmark: a pack of our trials in one process, and the peer's trials in several."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from threading import Barrier
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.gpu_corpus import TOKEN_VIEW, WORD_VIEWS, Corpus, splits, word_vectors
from benchmarks.plain import PlainModel, PlainTrainer, scaled, sorted_batches
from compalign_ray.models.kernels import triton_lstm
from compalign_ray.models.views import COMMON_NORM
from compalign_ray.training.lane import Lane
from compalign_ray.training.precision import computing_in
from compalign_ray.training.setup import build_learner

HIDDEN, BATCH_SIZE, LR = 128, 64, 2e-3
TRIAL_TEXTS = 100_000
"""A trial is priced as so many training texts, which is four epochs of IMDB."""


@dataclass(frozen=True)
class Case:
    model: str
    views: str
    corpus: Corpus
    device: torch.device

    def learner(self, seed: int, dtype: torch.dtype = torch.float32):
        params = {"model": self.model, "views": self.views, "hidden": HIDDEN, "batch_size": BATCH_SIZE, "lr": LR}
        params |= {"noise": None, "input_dropout": 0.0, "dropout": 0.0}
        matrices = _matrices(self.corpus, self.device, dtype)
        return build_learner(params, seed, self.corpus.shape(), splits(self.corpus, self.views), matrices, self.device)

    def clock(self) -> float:
        """Return the time once the device has done all its work."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


@cache
def _matrices(corpus: Corpus, device: torch.device, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    return {view: word_vectors(corpus, view).to(device, dtype) for view in WORD_VIEWS.split("+")}


@dataclass(frozen=True)
class Run:
    """Some trials that shared a device."""

    seconds: list[float]
    """Of each epoch of them all, with scoring dev. The first also has the time to build them."""
    accuracies: list[float]
    """Each trial's best on dev."""
    notes: Sequence[str] = ()

    def trials_an_hour(self, corpus: Corpus) -> float:
        later_epochs = TRIAL_TEXTS / corpus.documents - 1
        return 3600 * len(self.accuracies) / (self.seconds[0] + later_epochs * fmean(self.seconds[1:]))


def run_pack(case: Case, trials: int, epochs: int, *, graphs: bool = True, kernel: bool = True) -> Run:
    """Train as a worker does, where each trial has a lane and takes one step in its turn."""
    with computing_in("tf32"), nullcontext() if kernel else patch.object(triton_lstm, "MAX_HIDDEN", 0):
        times = [case.clock()]
        lanes = [Lane(case.device) for _ in range(trials)]
        learners = []
        for seed, lane in enumerate(lanes):
            with lane.entered():
                learners.append(case.learner(seed))
            if not graphs:
                learners[-1].model.capturable = False
        best = [0.0] * trials
        for epoch in range(1, epochs + 1):
            running = {number: learner.run_epoch(epoch) for number, learner in enumerate(learners)}
            while running:
                for number, work in list(running.items()):
                    with lanes[number].entered():
                        try:
                            next(work)
                        except StopIteration as end:
                            best[number] = max(best[number], end.value.dev.score if end.value.dev else 0.0)
                            del running[number]
            times.append(case.clock())
    notes = {note for learner in learners for note in learner.notes}.union(triton_lstm.notes if kernel else ())
    return Run(np.diff(times).tolist(), best, sorted(notes))


def run_peer(case: Case, seed: int, epochs: int, together: Barrier) -> Run:
    """Train one of the peer's trials, whose epochs start together with those of its other processes."""
    torch.set_num_threads(1)
    try:
        with computing_in("tf32"):
            new_trial = _peer_trials(case)
            new_trial(seed)()  # loads CUDA's libraries, which a reused worker does only once
            seconds, best, epoch = [], 0.0, None
            for _ in range(epochs):
                together.wait()
                start = case.clock()
                epoch = epoch or new_trial(seed)
                best = max(best, epoch())
                seconds.append(case.clock() - start)
    except Exception:
        together.abort()
        raise
    del new_trial, epoch
    torch.cuda.empty_cache()
    return Run(seconds, [best])


def _peer_trials(case: Case) -> Callable[[int], Callable[[], float]]:
    """Put the peer's batches and vectors on the device. The result starts a trial, and that takes one epoch a call."""
    half = case.device.type == "cuda"
    examples = splits(case.corpus, case.views)
    if case.views == TOKEN_VIEW:  # its table has a row for each token of both splits
        rows = [split.token_views[TOKEN_VIEW].parts[0] for split in examples.values()]
        tables = [COMMON_NORM * torch.nn.functional.normalize(torch.from_numpy(np.concatenate(rows)).float())]
        places = np.split(np.arange(len(tables[0])), [len(rows[0])])
        examples = {name: replace(examples[name], tokens=ids) for name, ids in zip(examples, places, strict=True)}
    else:
        vectors = {view: word_vectors(case.corpus, view) for view in case.views.split("+")}
        tables = scaled(vectors, case.corpus.shape().median_norms)
    tables = [table.to(case.device, torch.float16 if half else torch.float32) for table in tables]
    train = sorted_batches(examples["train"], BATCH_SIZE, case.device)
    dev = sorted_batches(examples["dev"], 4 * BATCH_SIZE, case.device)

    def new_trial(seed: int) -> Callable[[], float]:
        torch.manual_seed(seed)
        trainer = PlainTrainer(PlainModel(case.model, tables, HIDDEN).to(case.device), LR, half=half)
        rng = np.random.default_rng(seed)

        def epoch() -> float:
            for position in rng.permutation(len(train)):
                trainer.step(train[position])
            return trainer.score(dev)

        return epoch

    return new_trial


def side_by_side(runs: Sequence[Run]) -> Run:
    """Join the runs of the peer's processes. An epoch ends when the slowest has ended it."""
    return Run(np.max([run.seconds for run in runs], axis=0).tolist(), [run.accuracies[0] for run in runs])
