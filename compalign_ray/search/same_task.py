"""Tell a study's data, which may have moved or changed, from another task's."""

import io
import os
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.corpora.corpus import Corpus, load_corpus
from compalign_ray.corpora.task_keys import Limit
from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.preparation.prepare import Prepared, text_starts
from compalign_ray.progress import SILENT
from compalign_ray.space.schema import Space
from compalign_ray.store.parts import TASKS, task_names
from compalign_ray.store.study import TEST_TEXTS, Study

_QUESTION = ("format", "target", "text", "text2", "label")
"""These keys of a task say what is predicted, and from what."""
SHARED_TEXTS = 0.5
"""A file in another place is the same corpus if it has this share of the study's test texts."""


def check_same_layout(study: Study, out: str, *, has_tasks: bool) -> None:
    """Refuse to run a space with `tasks` in the study of a space with `task`, and the other way round."""
    description = study.description()
    names = task_names(description)
    if description and has_tasks and not names:
        raise InputError(
            f"{out} holds a study of one task, and this space has `tasks`. Choose another --out. To keep that study's "
            f"trials, first move its folder to {TASKS}/NAME in the new one."
        )
    if names and not has_tasks:
        raise InputError(
            f"{out} holds a study of the tasks {', '.join(names)}. To go on with that study, run "
            f"`compalign-search run {out}`. Put this task under `tasks` to add it, or choose another --out."
        )


def check_same_task(study: Study, out: str, space: Space, prepared: Prepared) -> None:
    """Refuse to run `space` in a study that is about another task. `out` is how the message names it."""
    description = study.description()
    if not description:
        return
    for preprocess, variant in prepared.variants.items():
        if description["inputs"].get(preprocess, {}).get("train") == variant.data.content_hash("train"):
            return
    before, now = description["space"]["task"], space.resolved()["task"]
    differing = [key for key in _QUESTION if before.get(key) != now.get(key)]
    shares_a_file = bool(set(_sources(before)) & set(_sources(now)))
    if not differing and (shares_a_file or _is_same_corpus(study, space, prepared, before)):
        return
    raise InputError(
        f"{out} holds a study of another task: {_named(before, differing)}, where this run has "
        f"{_named(now, differing)}. To go on with that study, run `compalign-search run {out}`. "
        f"For this task, choose another {'name' if space.task_name else '--out'}."
    )


def _sources(task: dict[str, Any]) -> list[str]:
    source = task.get("train") or task.get("path") or task["format"]
    return source if isinstance(source, list) else [source]


def _named(task: dict[str, Any], keys: list[str]) -> str:
    values = [f"{key} {task.get(key, 'left at its default')}" for key in keys]
    source = " and ".join(_sources(task))
    return f"{source} with task.{', task.'.join(values)}" if values else source


def _is_same_corpus(study: Study, space: Space, prepared: Prepared, before: dict[str, Any]) -> bool:
    now = _sources(space.resolved()["task"])[0]
    if now.startswith(demo.PREFIX):  # the space was left out, and the demo's stands in
        return False
    tested = {text for fold in study.folds for text in _test_texts(fold)}
    if not tested:  # then a file that has moved is known by its name
        source = _sources(before)[0]
        moved = os.path.isabs(source) and not os.path.exists(source)
        return moved and os.path.basename(source) == os.path.basename(now)
    corpus = prepared.corpus
    if space.task.limit != Limit():
        corpus = load_corpus(space.task.model_copy(update={"limit": Limit()}), space.seed, SILENT)
    return len(tested & _texts(corpus)) >= SHARED_TEXTS * len(tested)


def _test_texts(study: Study) -> set[str]:
    with suppress(pa.ArrowException, OSError, KeyError):  # the file is missing or damaged
        return set(pq.read_table(io.BytesIO(study.files.read(TEST_TEXTS) or b""))["text"].to_pylist())
    return set()


def _texts(corpus: Corpus) -> set[str]:
    return {text for rows in corpus.splits.values() for text in text_starts(rows).to_pylist()}
