"""Generated pairs with their relation in natural logic. Each text is its own parse."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.readers.brackets import Tree, parse_brackets
from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.logic import Relation, formulas, quantifiers, terms
from compalign_ray.progress import Reporter
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import LABEL

LABELS = tuple(relation.value for relation in Relation)
_GENERATORS = {"formulas": formulas.generate, "terms": terms.generate, "quantifiers": quantifiers.generate}


def generate_pairs(target: str, seed: int) -> pa.Table:
    rows = pa.Table.from_pylist(list(_GENERATORS[target](np.random.default_rng(seed))))
    return rows.append_column("parse", rows["text"]).append_column("parse2", rows["text2"])


class NaturalLogic(Format):
    name = "natural-logic"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = dict.fromkeys(_GENERATORS, LABEL)
    text_columns = ("text", "text2")
    own_tokens = True
    defaults: ClassVar[Mapping[str, Any]] = {"head_hidden": 128}

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        return generate_pairs(str(task.target), seed), []

    def generated(self, task: TaskKeys) -> bool:
        return True

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        return list(LABELS)

    def default_trees(self, task: TaskKeys, *, binary: bool) -> str:
        return "given"

    def tree_in(self, text: str) -> Tree | None:
        return parse_brackets(text, labelled=False) if text.strip() else None
