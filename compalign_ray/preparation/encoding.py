"""The stage that computes a study's pooled and token views, once for all trials.

Each split is cut into shards of consecutive texts. A shard is cached as soon as it is done, so an interrupted stage
goes on from there, and no process holds more than a few shards in its private memory.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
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
from compalign_ray.preparation.encoding_pace import EncodingPace
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.tasks.examples import UNLABELLED

SHARD_BYTES = 60_000
"""A shard has about this much text: some seconds of a small encoder's work on one core, and 10 MB of a token view."""
FIRST_TIMED_BYTES = 2000
TIMED_SECONDS = 2.0
_CACHE = "encodings"
_TIMES = "encoding-times"
TRIAL_SHARE = 0.15
"""Under a time limit, an encoder's pace is judged once this share of the limit has passed."""
OVERRUN = 0.25
"""The limit grows by up to this share as the work gets done, since stopping near the end would waste all of it."""


@dataclass(frozen=True)
class EncodeJob:
    """One pass of one encoder over some texts."""

    views: list[EncoderView]
    texts: list[str]
    tokens: list[list[str]] | None

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(text.encode()) + 1 for text in self.texts])


@dataclass(frozen=True)
class Output:
    matrices: list[np.ndarray]
    """One for each of the job's views."""
    cpu_seconds: float
    """What the job takes on a CPU, also if a card did it. It counts towards a model's `predict_ms`."""
    seconds: float
    """The wall time that it took, without loading the encoder."""


Results = Iterable[tuple[int, Output] | None]
RunJobs = Callable[[Iterator[EncodeJob], int], Results]
"""Takes jobs and their count. Yields each job's number with its output, in any order, and None while it waits."""


class JobRunner:
    """Keeps the last job's encoder, since the next one mostly has the same."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device
        self.loaded: dict[tuple[str, str], Encoder] = {}
        self.cpu_rates: dict[tuple[Any, ...], float] = {}

    def __call__(self, job: EncodeJob) -> Output:
        encoder = self.encoder(job.views[0])
        cpu_start, start = time.process_time(), time.perf_counter()
        matrices = encode_views(encoder, job.views, job.texts, job.tokens)
        cpu_seconds, seconds = time.process_time() - cpu_start, time.perf_counter() - start
        return Output(matrices, self._seconds_on_cpu(job) if encoder.uses_card else cpu_seconds, seconds)

    def encoder(self, view: EncoderView) -> Encoder:
        key = (view.files.identity, view.precision)
        if key not in self.loaded:
            self.loaded.clear()
            self.loaded[key] = view.encoder(self.device)
        return self.loaded[key]

    def _seconds_on_cpu(self, job: EncodeJob) -> float:
        """Price a job from a few texts, which are timed once for each encoder, in float32 as an export would run."""
        reading = job.views[0].reading
        if reading not in self.cpu_rates:
            as_exported = replace(job, views=[replace(view, precision="float32") for view in job.views])
            self.cpu_rates[reading] = _seconds_a_byte(JobRunner("cpu"), as_exported, time.process_time)
        return self.cpu_rates[reading] * job.sizes.sum()

    def run_all(self, jobs: Iterator[EncodeJob], count: int) -> Results:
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

    def job(self, views: list[EncoderView]) -> EncodeJob:
        tokens = None
        if any(view.kind == TOKENS for view in views):
            tokens = [text.tolist() for text in np.split(self.words[self.tokens], np.cumsum(self.lengths)[:-1])]
        return EncodeJob(views, self.texts.to_pylist(), tokens)


@dataclass
class _Part:
    """One view of one shard."""

    view: EncoderView
    shard: _Shard
    key: tuple[Any, ...]
    matrix: np.ndarray | None


@dataclass
class _Stopped(Exception):
    needs: dict[tuple[Any, ...], float]
    """The seconds that the unfinished encoder would take, if that is known."""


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
                            part = known[digest(*key)] = _Part(view, shard, key, stored_matrix(_CACHE, key))
                            if part.matrix is None:
                                passes[view.reading, id(shard)].append(part)
                        parts.append(known[digest(*key)])
                    self.places.append((variant, split, name, parts))
        # In this order, a worker changes its encoder as seldom as it can, and the smallest encoder is done first.
        self.missing = sorted(passes.values(), key=lambda parts: (_work(parts[0].view), parts[0].view.reading))

    def complete(self, run_jobs: RunJobs, reporter: Reporter, limit: float = math.inf) -> dict[str, float | None]:
        """Compute what is missing, and give every split its views.

        It stops at an encoder that would not be done within `limit` seconds. Then it returns the views that are
        unfinished, each with the seconds that it would take, if that is known.
        """
        needs: dict[tuple[Any, ...], float] = {}
        if self.missing and limit > 0:
            try:
                with reporter.stage("Encoding", 1) as report:
                    self._run(run_jobs, report, limit)
            except _Stopped as stop:
                needs = stop.needs
                reporter.note("Encoding was stopped, since all of it would not fit the budget. What is done is kept.")
        self._hand_over()
        return {
            name: needs.get(parts[0].view.reading)
            for _, _, name, parts in self.places
            if any(part.matrix is None for part in parts)
        }

    def _run(self, run_jobs: RunJobs, report: Callable[[float], None], limit: float) -> None:
        """Run the missing jobs, and `report` the share of their time that has passed."""
        start = time.monotonic()
        pace = EncodingPace(
            (parts[0].view.reading, _work(parts[0].view), parts[0].shard.size) for parts in self.missing
        )

        def jobs() -> Iterator[EncodeJob]:
            for parts in self.missing:
                pace.start_job()
                yield parts[0].shard.job([part.view for part in parts])

        allowed = limit
        for result in run_jobs(jobs(), len(self.missing)):
            if result is None:
                if time.monotonic() - start > allowed:
                    raise _Stopped({})
                continue
            number, output = result
            parts = self.missing[number]
            for part, matrix in zip(parts, output.matrices, strict=True):
                store_matrix(_TIMES, part.key, np.array([[output.cpu_seconds]]))
                part.matrix = store_matrix(_CACHE, part.key, matrix)
            reading = parts[0].view.reading
            pace.end_job(reading, parts[0].shard.size, output.seconds)
            now = time.monotonic() - start
            report(now / (now + pace.all_seconds_left()))
            end = now + pace.seconds_left(reading)
            allowed = limit * (1 + OVERRUN * now / end)
            if pace.left.total() and now > TRIAL_SHARE * limit and end > allowed:
                raise _Stopped({reading: end})

    def rehearse(self, device: str) -> float:
        """Give every split made-up rows for what is missing, and return the seconds that computing it would take."""
        runner = JobRunner(device)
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
            if len(matrices) < len(parts):
                continue
            if split == "train":
                times = (stored_matrix(_TIMES, part.key) for part in parts)
                seconds = sum(float(stored[0, 0]) for stored in times if stored is not None)
                variant.encoding_ms[name] = 1000 * seconds / len(examples.labels)
            if parts[0].view.kind == TOKENS:
                examples = replace(examples, token_views=examples.token_views | {name: Shards(matrices)})
            else:
                examples = replace(examples, text_views=examples.text_views | {name: np.concatenate(matrices)})
            variant.data.splits[split] = examples


def _work(view: EncoderView) -> int:
    """Return a number that grows as the time that the view's encoder takes for a token."""
    return view.files.layout.layers * view.files.layout.width**2


def _shards(variant: Variant, split: str) -> list[_Shard]:
    texts = variant.texts[split]
    examples = variant.data.splits[split]
    words = np.array(variant.data.words, object)
    lengths = examples.lengths.ravel()
    bounds = np.append(0, np.cumsum(lengths))
    blocks = variant.blocks.get(split, np.zeros(len(examples.lengths)))
    return [
        _Shard(texts[run], words, examples.tokens[bounds[run.start] : bounds[run.stop]], lengths[run])
        for run in _runs_within(blocks.repeat(examples.lengths.shape[1]), pc.binary_length(texts).to_numpy() + 1)
    ]


def _runs_within(blocks: np.ndarray, sizes: np.ndarray) -> Iterator[slice]:
    """Cut each block of texts apart from the others, so that every fold has the same shards."""
    starts = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist()]
    for start, stop in pairwise([*starts, len(blocks)]):
        for run in runs(sizes[start:stop], SHARD_BYTES):
            yield slice(start + run.start, start + run.stop)


def _seconds_a_byte(runner: JobRunner, job: EncodeJob, clock: Callable[[], float] = time.perf_counter) -> float:
    """Time as many of a job's texts as take about TIMED_SECONDS. Fewer would be padded far more than a shard's are."""
    sizes = job.sizes
    encoder = runner.encoder(job.views[0])

    def rate(most_bytes: int) -> float:
        first = next(runs(sizes, most_bytes))
        start = clock()
        encode_views(encoder, job.views, job.texts[first], job.tokens and job.tokens[first])
        return (clock() - start) / sizes[first].sum()

    encode_views(encoder, job.views, ["a"], job.tokens and [["a"]])  # loads its kernels
    return rate(max(int(TIMED_SECONDS / max(rate(FIRST_TIMED_BYTES), 1e-9)), FIRST_TIMED_BYTES))
