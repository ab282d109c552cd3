"""The stage that computes a study's pooled and token views, once for all trials.

Each split is cut into shards of consecutive texts. A shard is cached as soon as it is done, so an interrupted stage
goes on from there, and no process holds more than a few shards in memory of its own.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.arrays import runs
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.encoder import Encoder
from compalign_ray.encoders.view import EncoderView, encode_views
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import store_matrix, stored_matrix
from compalign_ray.models.inputs import TOKENS
from compalign_ray.models.shards import Shards
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.tasks.examples import UNLABELLED

SHARD_BYTES = 60_000
"""A shard has about this much text: some seconds of a small encoder's work on one core, and 10 MB of a token view."""
TIMED_BYTES = 4000
_CACHE = "encodings"


@dataclass(frozen=True)
class Job:
    """One pass of one encoder over some texts."""

    views: list[EncoderView]
    texts: list[str]
    tokens: list[list[str]] | None


Results = Iterable[tuple[int, list[np.ndarray]]]
RunJobs = Callable[[Iterator[Job], int], Results]
"""Takes jobs and their count. Yields each job's number with a matrix for each of its views, in any order."""


class JobRunner:
    """Keeps the last job's encoder, since the next one mostly has the same."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.loaded: dict[tuple[str, str], Encoder] = {}

    def __call__(self, job: Job) -> list[np.ndarray]:
        view = job.views[0]
        key = (view.files.identity, view.precision)
        if key not in self.loaded:
            self.loaded.clear()
            self.loaded[key] = Encoder(view.files, view.precision, self.device)
        return encode_views(self.loaded[key], job.views, job.texts, job.tokens)

    def run_all(self, jobs: Iterator[Job], count: int) -> Results:
        return enumerate(map(self, jobs))


@dataclass(frozen=True)
class _Shard:
    texts: pa.Array
    words: np.ndarray
    """The study's vocabulary."""
    tokens: np.ndarray
    lengths: np.ndarray

    @property
    def size(self) -> int:
        return pc.sum(pc.binary_length(self.texts)).as_py() + len(self.texts)

    def key(self, view: EncoderView) -> tuple[Any, ...]:
        cut = digest(self.words[self.tokens].tolist(), self.lengths) if view.kind == TOKENS else ""
        return view.identity, content_key(self.texts), cut

    def job(self, views: list[EncoderView]) -> Job:
        tokens = None
        if any(view.kind == TOKENS for view in views):
            tokens = [text.tolist() for text in np.split(self.words[self.tokens], np.cumsum(self.lengths)[:-1])]
        return Job(views, self.texts.to_pylist(), tokens)


@dataclass
class _Part:
    """One view of one shard."""

    view: EncoderView
    shard: _Shard
    matrix: np.ndarray | None


class Encodings:
    """The shards of every view that trials read, as far as the cache has them."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.places: list[tuple[Variant, str, str, list[_Part]]] = []
        """The parts of each variant, split and view."""
        known: dict[str, _Part] = {}
        passes: dict[tuple[Any, ...], list[_Part]] = defaultdict(list)
        for variant in variants:
            for split in variant.data.splits if variant.encoded_views else ():
                shards = _shards(variant, split)
                for name, view in variant.encoded_views.items():
                    if split == UNLABELLED and view.kind != TOKENS:
                        continue
                    parts = []
                    for shard in shards:
                        key = shard.key(view)
                        if digest(*key) not in known:
                            part = known[digest(*key)] = _Part(view, shard, stored_matrix(_CACHE, key))
                            if part.matrix is None:
                                passes[view.reading, id(shard)].append(part)
                        parts.append(known[digest(*key)])
                    self.places.append((variant, split, name, parts))
        # In this order, a worker changes its encoder as seldom as it can.
        self.missing = sorted(passes.values(), key=lambda parts: parts[0].view.reading)

    def complete(self, run_jobs: RunJobs, reporter: Reporter) -> None:
        """Compute what is missing, and give every split its views."""
        if self.missing:
            jobs = (parts[0].shard.job([part.view for part in parts]) for parts in self.missing)
            done = 0
            with reporter.stage("Encoding", sum(parts[0].shard.size for parts in self.missing)) as report:
                for number, matrices in run_jobs(jobs, len(self.missing)):
                    for part, matrix in zip(self.missing[number], matrices, strict=True):
                        part.matrix = store_matrix(_CACHE, part.shard.key(part.view), matrix)
                    done += self.missing[number][0].shard.size
                    report(done)
        self._hand_over()

    def rehearse(self) -> float:
        """Give every split made-up rows for what is missing, and return the seconds that computing it would take."""
        runner = JobRunner("cpu")
        rates: dict[tuple[Any, ...], float] = {}
        rng = np.random.default_rng(0)
        rows: dict[tuple[int, np.dtype], np.ndarray] = {}
        seconds = 0.0
        for parts in self.missing:
            shard = parts[0].shard
            if parts[0].view.reading not in rates:
                rates[parts[0].view.reading] = _seconds_a_byte(runner, shard.job([part.view for part in parts]))
            seconds += rates[parts[0].view.reading] * shard.size
            for part in parts:
                count = len(shard.tokens if part.view.kind == TOKENS else shard.texts)
                form = (part.view.width, part.view.dtype)
                if len(rows.get(form, ())) < count:
                    rows[form] = rng.standard_normal((2 * count, form[0]), np.float32).astype(form[1])
                part.matrix = rows[form][:count]
        self._hand_over()
        return seconds

    def _hand_over(self) -> None:
        for variant, split, name, parts in self.places:
            examples = variant.data.splits[split]
            matrices = [part.matrix for part in parts if part.matrix is not None]
            if parts[0].view.kind == TOKENS:
                examples = replace(examples, token_views=examples.token_views | {name: Shards(matrices)})
            else:
                examples = replace(examples, text_views=examples.text_views | {name: np.concatenate(matrices)})
            variant.data.splits[split] = examples


def _shards(variant: Variant, split: str) -> list[_Shard]:
    texts = variant.texts[split]
    examples = variant.data.splits[split]
    words = np.array(variant.data.words, object)
    lengths = examples.lengths.ravel()
    bounds = np.append(0, np.cumsum(lengths))
    return [
        _Shard(texts[run], words, examples.tokens[bounds[run.start] : bounds[run.stop]], lengths[run])
        for run in runs(pc.binary_length(texts).to_numpy() + 1, SHARD_BYTES)
    ]


def _seconds_a_byte(runner: JobRunner, job: Job) -> float:
    sizes = np.array([len(text.encode()) + 1 for text in job.texts])
    first = next(runs(sizes, TIMED_BYTES))
    runner(Job(job.views, ["a"], job.tokens and [["a"]]))  # loads the encoder
    start = time.perf_counter()
    runner(Job(job.views, job.texts[first], job.tokens and job.tokens[first]))
    return (time.perf_counter() - start) / sizes[first].sum()
