"""A treebank's tags and trees become arrays, and its grammar proposes trees."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tokens.pipelines import in_parallel, on_tokens
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cached
from compalign_ray.models.parsers.candidates import COLUMNS, Candidates
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.models.parsers.k_best import propose
from compalign_ray.models.parsers.syntax import UNKNOWN_TAG, Syntax, chains_of
from compalign_ray.models.trees.forest import NONE
from compalign_ray.progress import Reporter
from compalign_ray.tasks.examples import Examples

_JOB_SENTENCES = 500
_REVISION = 1


def _tag(doc: Any) -> list[str]:
    return [f"{token.pos_} {token.tag_}" for token in doc]


def predict_tags(sentences: list[list[str]], language: str, reporter: Reporter, *, keep: bool) -> list[str]:
    """spaCy's guess at each token's UPOS and XPOS, with a space between."""
    return on_tokens(_tag, "tagger", sentences, pa.large_string(), language, reporter, keep=keep).to_pylist()


def untreed(tags: Sequence[str], inventory: Inventory) -> Syntax:
    """A tag that training never saw becomes the commonest with its UPOS, or else with its XPOS, if there is one."""
    numbers = {name: number for number, name in enumerate(inventory.tag_names)}
    parts = {part: number for name, number in reversed(numbers.items()) for part in enumerate(name.split(" ", 1))}

    def nearest(tag: str) -> int:
        return next(
            (parts[part] for part in enumerate(tag.split(" ", 1)) if part in parts and part[1] != "_"), UNKNOWN_TAG
        )

    ids = np.array([numbers.get(tag) or nearest(tag) for tag in tags], np.int32)
    blank = np.full_like(ids, NONE)
    return Syntax(ids, blank, blank, np.ones(len(ids), bool), np.zeros((0, 4), np.int32))


def tag_inventory(tags: Sequence[str]) -> Inventory:
    return Inventory(["", *(tag for tag, _ in Counter(tags).most_common())])


def syntax_of(rows: pa.Table, tags: Sequence[str], labels: Sequence[str], inventory: Inventory) -> Syntax:
    numbers, columns = {label: number for number, label in enumerate(labels)}, rows.to_pydict()
    names = np.array([numbers.get(name, NONE) for name in chain(*columns["names"])], np.int32)
    if "heads" in columns:
        return replace(untreed(tags, inventory), heads=np.fromiter(chain(*columns["heads"]), np.int32), relations=names)
    owners = np.repeat(
        np.arange(len(rows), dtype=np.int32), [len(sentence_names) for sentence_names in columns["names"]]
    )
    brackets = np.column_stack([owners, np.fromiter(chain(*columns["spans"]), np.int32).reshape(-1, 2), names])
    counted = np.fromiter(chain(*columns["counted"]), bool)
    return replace(untreed(tags, inventory), brackets=brackets, counted=counted)


def with_chains(inventory: Inventory, train: Syntax) -> Inventory:
    counts = Counter(chains_of(train.brackets).values())
    return replace(inventory, chains=[[], *(list(chain) for chain, _ in counts.most_common())])


def with_candidates(examples: Examples, grammar: Grammar, k: int, reporter: Reporter, *, keep: bool) -> Examples:
    """With `keep`, they are cached."""
    tags, lengths = examples.tagged.tags, examples.lengths.ravel()

    def make() -> pa.Table:
        sentences = np.split(tags, np.cumsum(lengths)[:-1])
        jobs = [sentences[first : first + _JOB_SENTENCES] for first in range(0, len(sentences), _JOB_SENTENCES)]
        stage = f"Finding the {k} likeliest trees"
        parts = in_parallel(partial(propose, grammar, k=k), jobs, len(jobs), len(jobs) // 2, stage, reporter)
        joined = {name: np.concatenate([getattr(part, name) for part in parts]).ravel() for name in vars(parts[0])}
        return pa.table({name: pa.LargeListArray.from_arrays([0, len(flat)], flat) for name, flat in joined.items()})

    key = (digest(tags, lengths, *vars(grammar).values()) if keep else None, k, _REVISION)
    nodes, roots, log_p = (column.chunk(0).values.to_numpy() for column in cached("candidates", key, make).columns)
    return replace(
        examples, candidates=Candidates(nodes.reshape(-1, len(COLUMNS)), roots.reshape(-1, k), log_p.reshape(-1, k))
    )
