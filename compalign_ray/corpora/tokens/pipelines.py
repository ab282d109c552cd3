"""spaCy's trained pipelines, and work on many texts at once."""

import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.arrays import runs
from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cached
from compalign_ray.progress import Reporter

_JOB_CHARACTERS = 100_000
_PARALLEL_CHARACTERS = 1_500_000
_REVISION = 1
_USES = {
    "tagger": ("`preprocess: thesis` and `lemma`, and a parser's predicted tags,", ["parser", "ner", "senter"]),
    "parser": ("`trees: dependency` and su-rnn's categories", ["lemmatizer", "ner", "senter"]),
}


@cache
def pipeline(language: str, part: str) -> Any:
    """With only what the `tagger` or the `parser` needs."""
    import spacy

    names, (users, unused) = [f"{language}_core_web_sm", f"{language}_core_news_sm"], _USES[part]
    for name in filter(spacy.util.is_package, names):
        return spacy.load(name, exclude=unused)
    usual = names[language not in ("en", "zh")]
    raise InputError(f"{users} need spaCy's {part}. Install it with `python -m spacy download {usual}`.")


def in_parallel(
    work: Callable[[Any], Any], jobs: Iterable[Any], count: int, workers: int, name: str, reporter: Reporter
) -> list[Any]:
    """The results of `count` jobs, in order, from at most `workers` processes."""
    import joblib

    results = []
    with reporter.stage(name, count) as done:
        workers = max(1, min(joblib.cpu_count(), 16, workers))
        parallel = joblib.Parallel(workers, return_as="generator", idle_worker_timeout=3)
        for result in parallel(map(joblib.delayed(work), jobs)):
            results.append(result)
            done(len(results))
    return results


def in_jobs(
    work: Callable[[list[str]], list[list[Any]]], texts: pa.Array, kind: pa.DataType, name: str, reporter: Reporter
) -> pa.Array:
    """A list of `kind` for every text, made on all cores if that repays starting them."""
    sizes = pc.binary_length(texts).to_numpy().astype(np.int64) + 1
    jobs = list(runs(sizes, _JOB_CHARACTERS))
    workers = int(sizes.sum()) // _PARALLEL_CHARACTERS

    def as_array(some_texts: list[str]) -> pa.Array:
        return pa.array(work(some_texts), pa.large_list(kind))

    parts = in_parallel(as_array, (texts[job].to_pylist() for job in jobs), len(jobs), workers, name, reporter)
    return pa.concat_arrays([pa.array([], pa.large_list(kind)), *parts])


def _read_docs(texts: list[str], read: Callable[[Any], list[Any]], language: str, part: str) -> list[list[Any]]:
    from spacy.tokens import Doc

    nlp = pipeline(language, part)
    docs = (Doc(nlp.vocab, [word or "_" for word in json.loads(text)]) for text in texts)
    return [read(doc) for doc in nlp.pipe(docs, batch_size=64)]


def on_tokens(
    read: Callable[[Any], list[Any]],
    part: str,
    sentences: list[list[str]],
    kind: pa.DataType,
    language: str,
    reporter: Reporter,
    *,
    keep: bool,
) -> pa.ChunkedArray:
    """What `read` takes from each sentence once the `tagger` or the `parser` has seen it, end to end."""
    texts = pa.array(map(json.dumps, sentences), pa.large_string())

    def make() -> pa.Table:
        distinct, work = texts.dictionary_encode(), partial(_read_docs, read=read, language=language, part=part)
        lists = in_jobs(work, distinct.dictionary, kind, f"Running spaCy's {part}", reporter)
        return pa.table({"values": lists.take(distinct.indices).flatten()})

    key = (content_key(texts) if keep else None, language, pipeline(language, part).meta["version"], _REVISION)
    return cached({"parser": "parses", "tagger": "tags"}[part], key, make)["values"]


def content_key(texts: pa.Array) -> str:
    whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    characters = pc.binary_join(whole, pa.scalar("", texts.type))[0].as_buffer().to_pybytes()
    return digest(pc.binary_length(texts).to_numpy(), characters)
